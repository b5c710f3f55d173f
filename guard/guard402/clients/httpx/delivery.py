"""Decides whether paid content was delivered, from what its caller was handed.

docs/pay-once.md has the table of cases.
"""

import re
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from guard402.io.callers import TaskWatch, current_task
from guard402.io.runtime import ASYNC, HttpRuntime
from guard402.purchase.attempt import Attempt
from guard402.purchase.outcome import Ending

if TYPE_CHECKING:
    from httpx import Request, Response

# The last event of a stream from OpenAI's chat and responses APIs, and from Anthropic's.
_CLOSING_EVENT = re.compile(
    rb"[\r\n](?:(data: ?\[DONE\])|event: ?(?:message_stop|response\.completed)[\r\n])"
)
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n", b"\r\r")
_TAIL_BYTES = 32
# A client asks for a redirect's target at once, unless a hook or its limit on redirects stops it.
_NEXT_HOP_SECONDS = 1.0


class Reader:
    """Who has the response. The attempt holds this, so it must not hold the response."""

    def __init__(self, runtime: HttpRuntime, on_abandoned: Callable[[], None]) -> None:
        self._has_tasks, self._on_abandoned = runtime is ASYNC, on_abandoned
        self._watches: list[TaskWatch] = []  # the task that asked, then any other that reads
        self._left = False
        self._hop_due: tuple[object, float] | None = None
        self.note_read()

    def note_read(self) -> None:
        self._left = False
        task = current_task() if self._has_tasks else None
        if task is None:
            return
        if self._watches and self._watches[-1].follows(task):
            self._watches[-1].carry_on()
            return
        for watch in self._watches[1:]:
            watch.stop()
        self._watches[1:] = [TaskWatch(task, self._note_cancellation)]

    def is_cancelled(self) -> bool:
        # `wait_for` may read each chunk in a task of its own, for the task that asked.
        for watch in reversed(self._watches):
            self._left = self._left or watch.is_cancelled()
            if not watch.is_done():
                break
        return self._left

    def expect_next_hop(self) -> None:
        self._hop_due = _thread_or_task(), time.monotonic() + _NEXT_HOP_SECONDS

    def is_abandoned(self) -> bool:
        if self._hop_due is None:
            return self.is_cancelled()
        follower, due = self._hop_due
        return self.is_cancelled() or follower == _thread_or_task() or time.monotonic() > due

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()

    def _note_cancellation(self) -> None:
        if self.is_cancelled():
            self._on_abandoned()


def _thread_or_task() -> object:
    return threading.get_ident(), id(current_task())


class Delivery:
    """The body of a paid answer, or of a later hop, as its caller reads it."""

    def __init__(
        self, runtime: HttpRuntime, request: "Request", response: "Response", attempt: Attempt
    ) -> None:
        self._runtime, self._attempt, self._url = runtime, attempt, request.url
        # Mock and caching transports answer from memory, with a response that is closed already.
        self._stream = None if response.is_closed else response.stream
        self._chunks = None if self._stream is None else runtime.chunks(self._stream)
        self._response = weakref.ref(response)
        self._older_error = sys.exception()  # The caller may be retrying inside an `except`.
        self._reader = Reader(runtime, lambda: attempt.end_later("interrupted"))
        attempt.is_abandoned = self._reader.is_abandoned
        self._is_event_stream = "event-stream" in response.headers.get("content-type", "").lower()
        self._is_encoded = "content-encoding" in response.headers
        self._tail, self._in_last_event, self._is_complete = b"\n", False, False
        self._was_handed_content = self._is_at_end = self._is_decided = False
        self.reads_whole = False  # True once the caller waits for the whole body

    def begin(self) -> None:
        pass

    async def next_chunk(self) -> bytes | None:
        self._reader.note_read()
        if self._is_complete:
            # It came back for more after the closing event, so it has had every event.
            await self._decide("delivered", is_final=True)
        try:
            chunk = await self._runtime.next_chunk(self._chunks) if self._chunks else None
        except BaseException as error:
            await self._fail(error)
            raise
        if chunk is None:
            self._is_at_end = True
        elif chunk and not self.reads_whole:
            self._was_handed_content = True
            if self._is_event_stream and not self._is_encoded:
                self._look_for_closing_event(chunk)
        return chunk

    def note_decoded(self, chunk: bytes) -> None:
        """The caller is handed this, which `next_chunk` may have seen compressed or not at all."""
        if self.reads_whole:
            return
        self._was_handed_content = True
        if self._is_event_stream and (self._is_encoded or self._stream is None):
            self._look_for_closing_event(chunk)

    def _look_for_closing_event(self, chunk: bytes) -> None:
        text = self._tail + chunk
        self._tail = text[-_TAIL_BYTES:]
        closing = _CLOSING_EVENT.search(text)
        self._in_last_event |= closing is not None
        is_whole = text.endswith(_EVENT_ENDS) or bool(closing and closing[1])
        self._is_complete |= self._in_last_event and is_whole

    def note_end(self) -> None:
        self._is_at_end = True

    async def close(self) -> None:
        ending = self._ending(sys.exception())
        try:
            if self._stream is not None:
                await self._runtime.close(self._stream)
        except BaseException as error:
            await self._fail(error)
            raise
        if ending is None:
            self._reader.expect_next_hop()
        else:
            await self._decide(ending)

    def note_next_hop(self) -> None:
        """The client is asking for the redirect's target, whose answer will decide."""
        self._is_decided, self._attempt.is_abandoned = True, None
        self._reader.stop()

    async def note_corrupt(self) -> None:
        """httpx inflates a body above its stream, which it may close before it finds it corrupt."""
        self._is_decided = False
        await self._decide("failed")

    def _ending(self, error: BaseException | None) -> Ending | None:
        """What a close means, given the error that is on its way up. None if a hop follows."""
        if error is not None and error is not self._older_error:
            is_cancellation = not isinstance(error, Exception | GeneratorExit)
            had_nothing = not (self._was_handed_content or self._is_at_end)
            if is_cancellation or (had_nothing and isinstance(error, Exception)):
                return "interrupted"
        # A generator that held the response may be closed long after its task was cancelled.
        if self._reader.is_cancelled():
            return "interrupted"
        response = self._response()
        if response is None or not response.has_redirect_location:
            return "delivered"
        if response.next_request is None:  # httpx sets it only when it will not follow.
            return None
        asks_again = response.status_code in (307, 308)
        here, there = self._url, response.next_request.url
        same_origin = (here.scheme, here.host, here.port) == (there.scheme, there.host, there.port)
        return "failed" if asks_again and same_origin else "delivered"

    async def _decide(self, ending: Ending, *, is_final: bool = False) -> None:
        if not self._is_decided:
            self._is_decided = True
            self._reader.stop()
            await self._attempt.end(ending, is_final=is_final)

    async def _fail(self, error: BaseException) -> None:
        # A generator that is closed in mid-read is closed by its caller, and `close` follows.
        if not (self._is_decided or isinstance(error, GeneratorExit)):
            self._is_decided = True
            self._reader.stop()
            await self._attempt.end_by(error)

    def __del__(self) -> None:
        # The caller dropped the response without closing it, or the client never took the hop.
        with suppress(AttributeError):
            if not self._is_decided:
                self._reader.stop()
                had_some = self._was_handed_content and not self._reader.is_abandoned()
                self._attempt.end_later("delivered" if had_some else "interrupted")
