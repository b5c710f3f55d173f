"""Finds the event that closes a stream of server-sent events."""

import re

# The last event of a stream from OpenAI's chat and responses APIs, and from Anthropic's.
_CLOSING_EVENT = re.compile(
    rb"[\r\n](?:(data: ?\[DONE\])(?![^\r\n])"
    rb"|event: ?(?:message_stop|response\.completed|response\.incomplete)[\r\n])"
)
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n", b"\r\r")
_TAIL_BYTES = 32


class Events:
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
