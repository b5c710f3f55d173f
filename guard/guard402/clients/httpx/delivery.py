"""The byte stream of a paid httpx response."""

import sys
import weakref
from typing import TYPE_CHECKING

from guard402.clients.http.delivery import Delivery, Unfollowed
from guard402.io.runtime import HttpRuntime
from guard402.purchase.attempt import Attempt

if TYPE_CHECKING:
    from httpx import Response


class StreamDelivery(Delivery):
    def __init__(
        self, runtime: HttpRuntime, response: "Response", attempt: Attempt, unfollowed: Unfollowed
    ) -> None:
        self._runtime, self._response = runtime, weakref.ref(response)
        self._stream, self._chunks = response.stream, runtime.chunks(response.stream)
        self._is_closed = False
        super().__init__(runtime, attempt, response.headers.get("content-type", ""), unfollowed)

    @property
    def awaits_hop(self) -> bool:
        """Whether it is a redirect that was closed before it showed if the client follows it."""
        return self._is_closed and not self.is_decided

    def begin(self) -> None:
        pass

    async def next_chunk(self) -> bytes | None:
        await self.note_asked()
        try:
            chunk = await self._runtime.next_chunk(self._chunks)
        except BaseException as error:
            await self.fail(error)
            raise
        if chunk is None:
            self.note_end()
        elif chunk and self.is_read_as == "raw":
            self.note_handed(chunk)
        return chunk

    async def close(self) -> None:
        """A redirect that a hook has read is closed again, once httpx has looked at it."""
        # httpx sets `next_request` only when it will not follow. The response is gone if a
        # transport above ours has put the body in one of its own.
        response = self._response()
        may_follow = response is not None and response.next_request is None
        ending = self.ending(sys.exception(), may_follow=may_follow)
        try:
            if not self._is_closed:
                await self._runtime.close(self._stream)
                self._is_closed = True
        except BaseException as error:
            await self.fail(error)
            raise
        if ending is not None:
            await self.decide(ending)
        elif not self.is_decided:
            self._reader.expect_next_hop()

    async def note_corrupt(self) -> None:
        """httpx inflates a body above its stream, which it may close before it finds it corrupt."""
        self.is_decided = False
        await self.decide("failed")
