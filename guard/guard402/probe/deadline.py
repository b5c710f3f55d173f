"""One deadline for a whole exchange. httpx times each read alone, which a slow drip defeats."""

import ssl
import time
from typing import Any

import httpcore

_WRITE_STEP = 16 * 1024


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.at = time.monotonic() + seconds

    def cut(self, timeout: float | None, expired: type[Exception]) -> float:
        """The shorter of `timeout` and the time that is left."""
        left = self.at - time.monotonic()
        if left <= 0:
            raise expired("the deadline has passed")
        return left if timeout is None else min(timeout, left)


class DeadlineStream(httpcore.NetworkStream):
    def __init__(self, stream: httpcore.NetworkStream, deadline: Deadline) -> None:
        self._stream, self._deadline = stream, deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, self._deadline.cut(timeout, httpcore.ReadTimeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        for at in range(0, len(buffer), _WRITE_STEP):
            wait = self._deadline.cut(timeout, httpcore.WriteTimeout)
            self._stream.write(buffer[at : at + _WRITE_STEP], wait)

    def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.NetworkStream:
        try:
            wait = self._deadline.cut(timeout, httpcore.ConnectTimeout)
        except httpcore.ConnectTimeout:
            self.close()  # Nobody else holds the stream yet.
            raise
        secure = self._stream.start_tls(ssl_context, server_hostname, wait)
        return DeadlineStream(secure, self._deadline)

    def close(self) -> None:
        self._stream.close()

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)
