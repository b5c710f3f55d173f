"""The async form of a blocking call."""

from collections.abc import Callable, Coroutine
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

from guard402.wire.runtime import ASYNC

P = ParamSpec("P")
T = TypeVar("T")


def on_a_thread(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """A probe resolves names, runs schemas and writes the store, and all three block.

    A cancelled caller returns at once, and the thread ends by the probe's own deadline.
    """

    @wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return cast(T, await ASYNC.call(partial(function, *args, **kwargs)))

    call.__name__ = call.__qualname__ = f"a{function.__name__}"
    return call
