"""Masks a payment or a sign-in that a seller repeats, since whoever reads one can spend it."""

from collections.abc import Iterable

from guard402.model.redaction import SHORTEST_SECRET, payment_secrets, spellings


class Echoes:
    """Finds the secrets in a stream, however it is cut into chunks. A mask keeps the length.

    Attributes:
        found: Whether `feed` has met one.
    """

    def __init__(self, signed_headers: Iterable[str]) -> None:
        secrets = [secret for header in signed_headers for secret in payment_secrets(header)]
        spelt = {each for secret in secrets for each in (*spellings(secret), secret.upper())}
        self._secrets = sorted((each.encode() for each in spelt), key=len, reverse=True)
        self._tail = b""  # the end of the stream so far, in which a secret may begin
        self._released = 0  # how much of the tail has been given out already
        self.found = False

    def masked(self, text: bytes) -> bytes:
        for secret in self._secrets:
            text = text.replace(secret, b"*" * len(secret))
        return text

    def feed(self, chunk: bytes) -> bytes:
        """Gives what is safe to pass on. It holds back only what looks like a secret's start."""
        if not self._secrets:
            return chunk
        plain = self._tail + chunk
        text = self.masked(plain)
        self.found |= text != plain
        end = min(_start_of_unfinished(secret, text) for secret in self._secrets)
        safe, kept_from = text[self._released : end], max(0, end - SHORTEST_SECRET)
        self._tail, self._released = text[kept_from:], max(end, self._released) - kept_from
        return safe

    @property
    def held(self) -> bytes:
        """What `feed` has not given out. At the end of the stream it is safe."""
        return self._tail[self._released :]


def _start_of_unfinished(secret: bytes, text: bytes) -> int:
    at = max(0, len(text) - len(secret))
    while (at := text.find(secret[:SHORTEST_SECRET], at)) >= 0:
        if secret.startswith(text[at:]):
            return at
        at += 1
    return len(text)
