"""Makes a response of requests tell its Delivery how it is read."""

import json
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, Self

from requests import RequestException, Response

from guard402.clients.http.delivery import Delivery
from guard402.clients.http.paid import pass_on_cost
from guard402.clients.http.sessions import StandIn
from guard402.clients.http.streams import run_closing
from guard402.io.runtime import run_sync


def watch(response: Response, delivery: Delivery) -> None:
    """All reading goes through `raw`, and the subclass adds what that cannot see."""
    response.raw = _Raw(response.raw, _delivery=delivery)
    vars(response)["_delivery"] = delivery
    base: Any = type(response)
    response.__class__ = _subclass(base)


@cache
def _subclass(base: Any) -> type:
    class Response(base):  # type: ignore[misc]
        @property
        def content(self) -> Any:
            self._delivery.is_read_as = "whole"
            return base.content.fget(self)

        def iter_content(self, *arguments: Any, **options: Any) -> Iterator[Any]:
            return _with_cost(base.iter_content(self, *arguments, **options))

        def __reduce_ex__(self, protocol: Any) -> Any:
            return object.__new__, (base,), self.__getstate__()

    return Response


def _with_cost(chunks: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from chunks
    except RequestException as error:
        pass_on_cost(error, error.__context__)
        raise


class _Raw(StandIn):
    _delivery: Delivery

    def __getattr__(self, name: str) -> Any:
        # requests asks which methods there are, and a mock's `raw` may be a plain file.
        found = getattr(self._real, name)
        if name in ("stream", "read_chunked"):
            return lambda *arguments, **options: self._each(found(*arguments, **options))
        if name in ("read", "read1", "readline"):
            return partial(self._read, found, name == "read")
        return found

    def __iter__(self) -> Iterator[bytes]:
        return self._each(iter(self._real))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def data(self) -> bytes:
        return self._next(lambda: self._real.data, is_all=True)

    def json(self) -> Any:
        return json.loads(self.data)

    def readlines(self) -> list[bytes]:
        self._delivery.is_read_as = "whole"
        return list(iter(self.readline, b""))

    def readinto(self, buffer: Any) -> int:
        chunk = self.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def close(self) -> None:
        self._real.close()
        if not self._delivery.is_decided:
            run_closing(self._delivery.note_closed(sys.exception()))

    def _read(
        self, read: Callable[..., bytes], can_read_all: bool, *arguments: Any, **options: Any
    ) -> bytes:
        size = arguments[0] if arguments else options.get("amt")
        if size == 0:
            return b""
        is_all = can_read_all and (size is None or size < 0)
        return self._next(partial(read, *arguments, **options), is_all=is_all)

    def _each(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        filled = filter(None, chunks)
        while chunk := self._next(partial(next, filled, b"")):
            yield chunk

    def _next(self, read: Callable[[], bytes], *, is_all: bool = False) -> bytes:
        delivery = self._delivery
        run_sync(delivery.note_asked())
        try:
            chunk = read()
        except BaseException as error:
            run_sync(delivery.fail(error))
            raise
        run_sync(delivery.note_read(chunk, is_last=is_all or not chunk))
        return chunk
