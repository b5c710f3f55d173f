"""The two ways to run a coroutine over ports: straight through, or on an event loop."""

import inspect
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from guard402.io.callers import TaskWatch, current_task, keep_trying
from guard402.io.patience import Patience
from guard402.model.errors import StoreError
from guard402.purchase.ledger import Store

if TYPE_CHECKING:
    from asyncio import Task
    from concurrent.futures import Future

_HURRY_SECONDS = 0.5  # how long a cancelled call waits for the store

P = ParamSpec("P")

T = TypeVar("T")


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Finish a coroutine whose ports never suspend, with no loop and no thread."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return cast(T, finished.value)
    coroutine.close()
    raise RuntimeError("a coroutine on the sync runtime tried to suspend")


class Caller:
    """The thread, or the asyncio task, that makes one call."""

    def __init__(self, task: "Task[Any] | None" = None) -> None:
        self._watch = TaskWatch(task) if task else None
        self._loop = task.get_loop() if task else None
        self._context = copy_context()

    def is_cancelled(self) -> bool:
        return self._watch is not None and self._watch.is_cancelled()

    def in_background(
        self, work: Callable[[], bool], then: Callable[[Any], Coroutine[Any, Any, None]]
    ) -> None:
        once, context = [then], self._context

        def job() -> bool:
            if not work():
                return False
            with suppress(IndexError):  # At exit, two threads may both get here.
                context.copy().run(self._run, once.pop())
            return True

        keep_trying(job)

    def _run(self, then: Callable[[Any], Coroutine[Any, Any, None]]) -> None:
        """On the caller's loop if it still runs, since a callback may belong there."""
        if self._loop is not None and self._loop.is_running():
            self._loop.call_soon_threadsafe(lambda: _start(then(ASYNC)))
        else:
            run_sync(then(SYNC))


_started: "set[Task[None]]" = set()  # A loop holds its tasks only weakly.


def _start(coroutine: Coroutine[Any, Any, None]) -> None:
    import asyncio

    task = asyncio.create_task(coroutine)
    _started.add(task)
    task.add_done_callback(_started.discard)


class SyncRuntime:
    """Does everything on the caller's thread."""

    async def use_store(self, store: Store, work: Callable[[], T], *, hurry: bool = False) -> T:
        return Patience(_HURRY_SECONDS).run(work) if hurry else work()

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        return await self.resolve(function(*args))

    async def resolve(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        if asyncio._get_running_loop() is None:
            return asyncio.run(_awaited(value))
        # A sync client in a notebook, say. This thread's loop is blocked on us, and cannot nest.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, asyncio.run, _awaited(value)).result()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def caller(self) -> Caller:
        return Caller()

    async def send(self, transport: Any, request: Any) -> Any:
        return transport.handle_request(request)

    def chunks(self, stream: Any) -> Any:
        return iter(stream)

    async def next_chunk(self, chunks: Any) -> bytes | None:
        return cast(bytes | None, next(chunks, None))

    async def close(self, resource: Any) -> None:
        resource.close()


class AsyncRuntime:
    """Keeps blocking work off the event loop, on asyncio or trio."""

    async def use_store(self, store: Store, work: Callable[[], T], *, hurry: bool = False) -> T:
        if not hurry:
            return await _on_worker(store, work)
        import anyio

        with anyio.move_on_after(_HURRY_SECONDS, shield=True):
            return await _on_worker(store, work)
        raise StoreError("store_unavailable", "it was busy, and the call was cancelled")

    async def call(self, function: Callable[..., Any], *args: Any) -> Any:
        import anyio

        if inspect.iscoroutinefunction(function):
            return await function(*args)
        result = await anyio.to_thread.run_sync(function, *args, abandon_on_cancel=True)
        return await self.resolve(result)

    async def resolve(self, value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value

    async def sleep(self, seconds: float) -> None:
        import anyio

        await anyio.sleep(seconds)

    def caller(self) -> Caller:
        return Caller(current_task())

    async def send(self, transport: Any, request: Any) -> Any:
        return await transport.handle_async_request(request)

    def chunks(self, stream: Any) -> Any:
        return aiter(stream)

    async def next_chunk(self, chunks: Any) -> bytes | None:
        return cast(bytes | None, await anext(chunks, None))

    async def close(self, resource: Any) -> None:
        await resource.aclose()


async def _on_worker(store: Store, work: Callable[[], T]) -> T:
    """A cancellation drops work that has not begun, and waits for work that has."""
    import asyncio

    import anyio

    patience = Patience()
    job = store.submit(partial(copy_context().run, patience.run, work))
    try:
        await _ended(job)
    except GeneratorExit:
        raise
    except BaseException:
        patience.give_up()
        job.cancel()
        # Task.cancel() gets through an anyio shield, and may come more than once.
        with anyio.CancelScope(shield=True):
            while not job.done():
                with suppress(asyncio.CancelledError):
                    await _ended(job)
        raise
    return job.result()


async def _ended(job: "Future[Any]") -> None:
    task = current_task()
    if task is None:  # This is trio.
        from concurrent.futures import wait

        await ASYNC.call(wait, [job])
        return
    loop = task.get_loop()
    ended = loop.create_future()

    def wake() -> None:
        if not ended.done():
            ended.set_result(None)

    job.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(wake))
    await ended


async def _awaited(value: Awaitable[T]) -> T:
    return await value


HttpRuntime = SyncRuntime | AsyncRuntime
SYNC = SyncRuntime()
ASYNC = AsyncRuntime()


def on_a_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """A probe resolves names, runs schemas and writes the store, and all three block.

    A cancelled caller returns at once, and the thread ends by the probe's own deadline.
    """

    @wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return cast(T, await ASYNC.call(partial(function, *args, **kwargs)))

    call.__name__ = call.__qualname__ = f"a{function.__name__}"
    return call
