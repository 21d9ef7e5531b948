"""A call's cancellation reaches its jobs, and keeps none of them alive."""

import weakref

from dragoman._streams import Cancellation


class Job:
    is_cancelled = False

    def cancel(self):
        self.is_cancelled = True


def test_earlier_and_later_jobs_are_cancelled():
    cancellation = Cancellation()
    earlier, later = Job(), Job()
    cancellation.watch(earlier)
    cancellation.cancel()
    cancellation.watch(later)
    assert earlier.is_cancelled
    assert later.is_cancelled


def test_a_job_that_its_call_has_dropped_is_freed():
    cancellation = Cancellation()
    job = Job()
    cancellation.watch(job)
    reference = weakref.ref(job)
    del job
    assert reference() is None
    cancellation.cancel()
