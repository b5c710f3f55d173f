"""Content in the forms that a model can take: an image, or text in pages."""

import base64
import re
import secrets
import threading
from dataclasses import dataclass
from typing import Self

from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.json_form import Json
from guard402.model.text import quoted

# The formats that models take. A host may fail a whole conversation over any other.
_IMAGE_STARTS = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


@dataclass(frozen=True, slots=True)
class Content:
    text: str
    encoding: str

    @classmethod
    def of(cls, content: bytes, cut_short: bool) -> Self:
        try:
            return cls(content.decode(), "text")
        except UnicodeDecodeError as error:
            if cut_short and error.end == len(content):  # The cut fell inside a character.
                return cls(content[: error.start].decode(), "text")
            return cls(base64.b64encode(content).decode(), "base64")


def image_in(content: bytes) -> Json | None:
    """Goes by the first bytes, since a seller's Content-Type is often vague or wrong."""
    for mime_type, start in _IMAGE_STARTS.items():
        if start.match(content):
            return {"mime_type": mime_type, "data": base64.b64encode(content).decode()}
    return None


class KeptAnswers:
    """Each agent's latest long answers, so that reading on costs nothing. Threads may share one."""

    def __init__(self) -> None:
        self._by_agent: dict[str | None, dict[str, Content]] = {}
        self._lock = threading.Lock()

    def first_page(self, agent: str | None, content: Content) -> Json:
        answer_id = f"ans_{secrets.token_hex(6)}"
        if len(content.text) > limits.TOOL_PAGE_CHARACTERS:
            with self._lock:
                self._by_agent.setdefault(agent, {})[answer_id] = content
                self._make_room(agent)
        return _page(answer_id, content, 0)

    def page(self, agent: str | None, answer_id: str, offset: int) -> Json:
        if (content := self._by_agent.get(agent, {}).get(answer_id)) is None:
            kept = limits.TOOL_KEPT_ANSWERS
            message = f"No answer is kept as {quoted(answer_id)}. The last {kept} are."
            raise InputError("unknown_answer", message)
        return _page(answer_id, content, max(offset, 0))

    def _make_room(self, agent: str | None) -> None:
        if len(self._by_agent[agent]) > limits.TOOL_KEPT_ANSWERS:
            self._drop_oldest(agent)
        while sum(map(self._size, self._by_agent)) > limits.TOOL_KEPT_CHARACTERS:
            # So an agent with large answers cannot push out another's small ones.
            self._drop_oldest(max(self._by_agent, key=self._size))

    def _size(self, agent: str | None) -> int:
        return sum(len(content.text) for content in self._by_agent[agent].values())

    def _drop_oldest(self, agent: str | None) -> None:
        answers = self._by_agent[agent]
        del answers[next(iter(answers))]
        if not answers:
            del self._by_agent[agent]


def _page(answer_id: str, content: Content, offset: int) -> Json:
    end, length = offset + limits.TOOL_PAGE_CHARACTERS, len(content.text)
    more = {"answer_id": answer_id, "offset": end, "length": length} if end < length else None
    return {"encoding": content.encoding, "more": more, "body": content.text[offset:end]}
