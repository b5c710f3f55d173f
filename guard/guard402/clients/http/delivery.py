"""Decides whether paid content was delivered, from what its caller was handed.

docs/explanation/pay-once.md has the table of cases.
"""

import sys
from contextlib import suppress
from typing import Literal

from guard402.clients.http.events import Events
from guard402.clients.http.reader import Reader
from guard402.io.runtime import HttpRuntime
from guard402.purchase.attempt import Attempt
from guard402.purchase.outcome import Ending

# What a redirect comes to if the client does not follow it. None for any other answer.
Unfollowed = Literal["delivered", "failed", None]


class Delivery:
    """The body of a paid answer, or of a later hop. An adapter tells it how that is read.

    Only the response may hold it, and it must not hold the response: it ends when that is dropped.
    """

    def __init__(
        self, runtime: HttpRuntime, attempt: Attempt, content_type: str, unfollowed: Unfollowed
    ) -> None:
        self._attempt, self._unfollowed = attempt, unfollowed
        self.is_redirect = unfollowed is not None
        self._older_error = sys.exception()  # The caller may be retrying inside an `except`.
        self._reader = Reader(runtime, lambda: attempt.end_later("interrupted"))
        attempt.is_abandoned = self._reader.is_abandoned
        self._events = Events(content_type)
        self._was_handed_content = self._is_at_end = self.is_decided = False
        # A library may inflate or gather chunks, so the caller need not get them as they arrive.
        self.is_read_as: Literal["raw", "decoded", "whole"] = "raw"

    @property
    def gave_content(self) -> bool:
        """Whether this was the last hop, and it was delivered."""
        return self.is_decided and not self.is_redirect and self._attempt.purchase.delivered

    async def note_asked(self) -> None:
        """The caller asks for more."""
        self._note_reader()
        if self._events.are_complete:
            # It came back for more after the closing event, so it has had every event.
            await self.decide("delivered", is_final=True)

    def note_handed(self, chunk: bytes) -> None:
        """The caller gets this now."""
        if self.is_read_as != "whole":
            self._note_reader()
            self._was_handed_content = True
            self._events.feed(chunk)

    def note_end(self) -> None:
        self._note_reader()
        self._is_at_end = True

    async def note_read(self, chunk: bytes, *, is_last: bool) -> None:
        """For a library whose caller need not close what it has read to the end."""
        if chunk:
            self.note_handed(chunk)
        if is_last:
            self.note_end()
            await self.note_closed(None)

    async def note_closed(self, error: BaseException | None) -> None:
        """A redirect is left to `note_returned`."""
        if ending := self.ending(error, may_follow=True):
            await self.decide(ending)

    def note_closed_now(self) -> None:
        """`note_closed`, where nothing can be awaited."""
        if not self.is_decided and (ending := self.ending(sys.exception(), may_follow=True)):
            self._stop_watching()
            self._attempt.end_later(ending)

    async def note_returned(self) -> None:
        """The call is over, so a redirect was not followed, and an empty body is all there."""
        if self.is_redirect or self._is_at_end:
            await self.decide(self._unfollowed or "delivered")

    def note_next_hop(self) -> None:
        """The client is asking for the redirect's target, whose answer will decide."""
        self._attempt.is_abandoned = None
        self._stop_watching()

    def ending(self, error: BaseException | None, *, may_follow: bool) -> Ending | None:
        """What a close means, given the error that is on its way up. None if a hop may follow."""
        if error is not None and error is not self._older_error:
            is_cancellation = not isinstance(error, Exception | GeneratorExit)
            had_nothing = not (self._was_handed_content or self._is_at_end)
            if is_cancellation or (had_nothing and isinstance(error, Exception)):
                return "interrupted"
        # A generator that held the response may be closed long after its task was cancelled.
        if self._reader.is_cancelled():
            return "interrupted"
        if self.is_redirect and may_follow:
            return None
        return self._unfollowed or "delivered"

    async def decide(self, ending: Ending, *, is_final: bool = False) -> None:
        if not self.is_decided:
            self._stop_watching()
            await self._attempt.end(ending, is_final=is_final)

    async def fail(self, error: BaseException) -> None:
        # A generator that is closed in mid-read is closed by its caller, and `close` follows.
        if not (self.is_decided or isinstance(error, GeneratorExit)):
            self._stop_watching()
            await self._attempt.end_by(error)

    def _note_reader(self) -> None:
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
