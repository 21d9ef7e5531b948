"""Several jobs of the core that act as one."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dragoman import _native


class Jobs:
    """A job has one grammar, so inputs with different ones run as jobs side by side."""

    def __init__(self, jobs: list[tuple[list[int], _native.Job]]) -> None:
        """Each job comes with the indices of its inputs. The first has input 0."""
        self._jobs = jobs

    def wait(self) -> list[_native.Outcome]:
        outcomes: dict[int, _native.Outcome] = {}
        try:
            for indices, job in self._jobs:
                outcomes.update(zip(indices, job.wait(), strict=True))
        except BaseException:
            self.cancel()
            raise
        return [outcomes[index] for index in range(len(outcomes))]

    def is_done(self) -> bool:
        return all(job.is_done() for _, job in self._jobs)

    def read(self) -> tuple[list[int], str] | None:
        return self._jobs[0][1].read()

    def cancel(self) -> None:
        for _, job in self._jobs:
            job.cancel()
