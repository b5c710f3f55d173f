"""Decides whether paid content was delivered, from what its caller was handed.

docs/pay-once.md has the table of cases.
"""

import re
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from guard402.io.callers import TaskWatch, current_task
from guard402.io.runtime import ASYNC, HttpRuntime
from guard402.purchase.attempt import Attempt
from guard402.purchase.outcome import Ending

if TYPE_CHECKING:
    from httpx import Request, Response

# The last event of a stream from OpenAI's chat and responses APIs, and from Anthropic's.
_CLOSING_EVENT = re.compile(
    rb"[\r\n](?:(data: ?\[DONE\])(?![^\r\n])"
    rb"|event: ?(?:message_stop|response\.completed|response\.incomplete)[\r\n])"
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
        self._hop_timer: threading.Timer | None = None
        self._follower: object = None  # the thread or task that is to ask for the next hop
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
        """Nothing tells us if the client gives up instead, so a timer frees the purchase."""
        self._follower = _thread_or_task()
        if self._hop_timer is None:
            self._hop_timer = timer = threading.Timer(_NEXT_HOP_SECONDS, self._on_abandoned)
            timer.daemon = True
            with suppress(RuntimeError):  # Python is shutting down.
                timer.start()

    def is_abandoned(self) -> bool | None:
        """None while another thread or task may be about to ask for the next hop."""
        if self.is_cancelled():
            return True
        if self._hop_timer is None:
            return False
        is_done = bool(self._watches) and self._watches[-1].is_done()
        return is_done or self._follower == _thread_or_task() or None

    def stop(self) -> None:
        timer, self._hop_timer = self._hop_timer, None
        if timer:
            timer.cancel()
        for watch in self._watches:
            watch.stop()

    def _note_cancellation(self) -> None:
        if self.is_cancelled():
            self._on_abandoned()


def _thread_or_task() -> object:
    return threading.get_ident(), id(current_task())


class _Events:
    """Looks for the closing event in a body, however it is cut into chunks."""

    def __init__(self, content_type: str) -> None:
        self._is_event_stream = "event-stream" in content_type.lower()
        self._tail, self._in_last_event = b"", False
        self.are_complete = False

    def feed(self, chunk: bytes) -> None:
        if not self._tail:
            # The SDKs read events whatever the type says, so a seller may well get it wrong.
            self._is_event_stream |= chunk.startswith((b"data:", b"event:"))
            self._tail = b"\n"
        if not self._is_event_stream:
            return
        text = self._tail + chunk
        self._tail = text[-_TAIL_BYTES:]
        closing = _CLOSING_EVENT.search(text)
        self._in_last_event |= closing is not None
        is_whole = text.endswith(_EVENT_ENDS) or bool(closing and closing[1])
        self.are_complete |= self._in_last_event and is_whole


class Delivery:
    """The body of a paid answer, or of a later hop, as its caller reads it."""

    def __init__(
        self, runtime: HttpRuntime, request: "Request", response: "Response", attempt: Attempt
    ) -> None:
        self._runtime, self._attempt = runtime, attempt
        self._stream, self._chunks = response.stream, runtime.chunks(response.stream)
        self._response = weakref.ref(response)
        self._is_redirect = response.has_redirect_location
        self._asks_again = self._is_redirect and _asks_again(request, response)
        self._older_error = sys.exception()  # The caller may be retrying inside an `except`.
        self._reader = Reader(runtime, lambda: attempt.end_later("interrupted"))
        attempt.is_abandoned = self._reader.is_abandoned
        self._events = _Events(response.headers.get("content-type", ""))
        self._was_handed_content = self._is_at_end = self._is_closed = self.is_decided = False
        # httpx may inflate or gather chunks, so the caller need not get them as they arrive.
        self.is_read_as: Literal["raw", "decoded", "whole"] = "raw"

    @property
    def gave_content(self) -> bool:
        """Whether this was the last hop, and it was delivered."""
        return self.is_decided and not self._is_redirect and self._attempt.purchase.delivered

    @property
    def awaits_hop(self) -> bool:
        """Whether it is a redirect that was closed before it showed if the client follows it."""
        return self._is_closed and not self.is_decided

    def begin(self) -> None:
        pass

    async def next_chunk(self) -> bytes | None:
        self._note_read()
        if self._events.are_complete:
            # It came back for more after the closing event, so it has had every event.
            await self._decide("delivered", is_final=True)
        try:
            chunk = await self._runtime.next_chunk(self._chunks)
        except BaseException as error:
            await self._fail(error)
            raise
        if chunk is None:
            self.note_end()
        elif chunk and self.is_read_as == "raw":
            self.note_handed(chunk)
        return chunk

    def note_handed(self, chunk: bytes) -> None:
        """The caller gets this now."""
        if self.is_read_as != "whole":
            self._note_read()
            self._was_handed_content = True
            self._events.feed(chunk)

    def note_end(self) -> None:
        self._note_read()
        self._is_at_end = True

    async def close(self) -> None:
        """A redirect that a hook has read is closed again, once httpx has looked at it."""
        ending = self._ending(sys.exception())
        try:
            if not self._is_closed:
                await self._runtime.close(self._stream)
                self._is_closed = True
        except BaseException as error:
            await self._fail(error)
            raise
        if ending is not None:
            await self._decide(ending)
        elif not self.is_decided:
            self._reader.expect_next_hop()

    def note_next_hop(self) -> None:
        """The client is asking for the redirect's target, whose answer will decide."""
        self._attempt.is_abandoned = None
        self._stop_watching()

    async def note_corrupt(self) -> None:
        """httpx inflates a body above its stream, which it may close before it finds it corrupt."""
        self.is_decided = False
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
        # A transport above ours may have put the body in a response of its own.
        response = self._response()
        if self._is_redirect and response is not None and response.next_request is None:
            return None  # httpx sets it only when it will not follow.
        return "failed" if self._asks_again else "delivered"

    async def _decide(self, ending: Ending, *, is_final: bool = False) -> None:
        if not self.is_decided:
            self._stop_watching()
            await self._attempt.end(ending, is_final=is_final)

    async def _fail(self, error: BaseException) -> None:
        # A generator that is closed in mid-read is closed by its caller, and `close` follows.
        if not (self.is_decided or isinstance(error, GeneratorExit)):
            self._stop_watching()
            await self._attempt.end_by(error)

    def _note_read(self) -> None:
        if not self.is_decided:
            self._reader.note_read()

    def _stop_watching(self) -> None:
        self.is_decided = True
        self._older_error = None  # Its traceback would live as long as the response.
        self._reader.stop()

    def __del__(self) -> None:
        # The caller dropped the response without closing it, or the client never took the hop.
        with suppress(AttributeError):
            if not self.is_decided:
                had_some = self._was_handed_content and self._reader.is_abandoned() is False
                self._stop_watching()
                self._attempt.end_later("delivered" if had_some else "interrupted")


def _asks_again(request: "Request", redirect: "Response") -> bool:
    """Whether it is a 307 or a 308 within the origin, which holds no content."""
    if redirect.status_code not in (307, 308):
        return False
    here = request.url
    try:
        there = here.join(redirect.headers["location"])
    except Exception:  # The client will raise its own error for this location.
        return False
    return (here.scheme, here.host, here.port) == (there.scheme, there.host, there.port)
