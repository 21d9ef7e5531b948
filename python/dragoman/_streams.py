"""Streams, cancellation and the bridge to asyncio, for translation and chat alike."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from dragoman.errors import DragomanError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from typing_extensions import Self

Item = TypeVar("Item")
Result = TypeVar("Result")


class Cancellable(Protocol):
    def cancel(self) -> object: ...


class Cancellation:
    """Stops all the jobs of one call, present and future. Safe from any thread.

    It keeps no job alive, since a long call would then hold all its requests and results.
    """

    def __init__(self) -> None:
        self.cancelled = False
        self._jobs: set[weakref.ref[Cancellable]] = set()  # A WeakSet is not copied in one step.

    def watch(self, job: Cancellable) -> None:
        # This and `cancel` each write before they read, so one of them always sees the other.
        self._jobs.add(weakref.ref(job, self._jobs.discard))
        if self.cancelled:
            job.cancel()

    def cancel(self) -> None:
        self.cancelled = True
        for reference in self._jobs.copy():
            if (job := reference()) is not None:
                job.cancel()


class Stream(Generic[Item, Result]):
    """The pieces of a result, as they are made. Closing or dropping it cancels what is left."""

    def __init__(self, pieces: Generator[Item, None, Result], cancellation: Cancellation) -> None:
        self._pieces = pieces
        self._cancellation = cancellation
        self._lock = threading.Lock()
        self._ended = False
        self._failure: BaseException | None = None
        self._result: Result

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        with self._lock:
            if not self._ended:
                try:
                    return next(self._pieces)
                except StopIteration as end:
                    self._ended, self._result = True, end.value
                except BaseException as error:
                    self._ended, self._failure = True, error
                    self._cancellation.cancel()
                    raise
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.cancel()

    @property
    def result(self) -> Result:
        """The whole result. Waits for the end, and skips the pieces that are still unread."""
        for _ in self:
            pass
        if isinstance(self._failure, Exception):
            raise self._failure
        if self._failure is not None:
            raise DragomanError("the stream was interrupted, so it has no result")
        return self._result

    def cancel(self) -> None:
        """Ends the stream early, with the finish reason "cancelled". Safe from any thread."""
        if not self._ended:
            self._cancellation.cancel()

    def close(self) -> None:
        """Cancels what is left and waits until it has stopped."""
        self.cancel()
        with contextlib.suppress(Exception):  # A failure is kept for `result`.
            for _ in self:
                pass


class AsyncStream(Generic[Item, Result]):
    """A `Stream` for `async for` and `async with`. Cancelling the reading task cancels it."""

    def __init__(self, stream: Stream[Item, Result]) -> None:
        self._stream = stream
        self._thread = _own_thread()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Item:
        return await _wait(self._thread, self._next, self._stream)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @property
    def result(self) -> Result:
        """The whole result. Read it after the loop or the `async with` block: before, it blocks."""
        return self._stream.result

    def cancel(self) -> None:
        """Ends the stream early, with the finish reason "cancelled". Safe from any thread."""
        self._stream.cancel()

    async def aclose(self) -> None:
        """Cancels what is left and waits until it has stopped."""
        self.cancel()
        await _wait(self._thread, self._stream.close, self._stream)

    def _next(self) -> Item:
        for piece in self._stream:
            return piece
        raise StopAsyncIteration


async def run_async(call: Callable[[Cancellation], Result]) -> Result:
    """Awaits a blocking call. Cancelling the awaiting task cancels the jobs that it watches.

    The task then ends only once the call has, unless it is cancelled a second time.
    """
    cancellation = Cancellation()
    thread = _own_thread()
    try:
        return await _wait(thread, lambda: call(cancellation), cancellation)
    finally:
        thread.shutdown(wait=False)  # A traceback may keep the executor alive.


def resolved(value: Result | Awaitable[Result]) -> Result:
    """The value itself, or what awaiting it gives."""
    if not isinstance(value, Awaitable):
        return value
    import asyncio

    async def wait(awaitable: Awaitable[Result]) -> Result:
        return await awaitable

    # This thread may be running a loop already.
    return _own_thread().submit(asyncio.run, wait(value)).result()


async def call_async(function: Callable[[Item], Any], argument: Item) -> Any:
    """Calls a plain function in a thread, and awaits a coroutine function in the running loop."""
    import asyncio

    result = await asyncio.to_thread(function, argument)
    return await result if isinstance(result, Awaitable) else result


def _own_thread() -> Executor:
    # The engine batches only the calls that have reached it, so none may queue for a thread, as
    # they would in asyncio's small shared pool. The thread ends when its executor is dropped.
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(1, thread_name_prefix="dragoman-async")


async def _wait(thread: Executor, call: Callable[[], Result], work: Cancellable) -> Result:
    import asyncio

    future = asyncio.wrap_future(thread.submit(call))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        work.cancel()
        future.add_done_callback(lambda _: future.cancelled() or future.exception())
        await asyncio.wait([future])
        raise
    except BaseException:
        work.cancel()
        raise
