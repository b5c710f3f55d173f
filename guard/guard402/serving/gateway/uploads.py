"""Keeps an agent's upload in case it must be paid for, without limiting one that is free."""

from contextlib import suppress

from guard402.clients.http.streams import CHUNK_BYTES, Upload
from guard402.io.runtime import ASYNC
from guard402.model import limits
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.refusal import Refusal


class BoundedUpload(Upload):
    """Past the limit, or with a full disk, it is still sent once. Only `finish` then fails."""

    def __init__(self, incoming: Incoming) -> None:
        super().__init__(ASYNC, incoming)
        self._incoming, self._room = incoming, limits.GATEWAY_PAID_UPLOAD_BYTES
        if (incoming.length or 0) > self._room:
            self.discard()

    def begin(self) -> None:
        if not self._kept.closed:
            super().begin()

    async def next_chunk(self) -> bytes | None:
        if not self._kept.closed and (kept := self._kept.read(CHUNK_BYTES)):
            return kept
        chunk = await self._incoming.read()
        if chunk and not self._kept.closed:
            self._keep(chunk)
        return chunk

    async def finish(self) -> None:
        if not self._kept.closed:
            self._kept.seek(0, 2)
        while not self._kept.closed:
            if await self.next_chunk() is None:
                return
        size = limits.GATEWAY_PAID_UPLOAD_BYTES // limits.MIB
        raise Refusal(
            413,
            "upload_too_large",
            "The seller asks for payment, and the gateway could not keep the request's body to "
            f"send it again: it is over {size} MiB, or the temporary folder is full.",
            "Nothing was signed. Send a smaller body.",
        )

    def discard(self) -> None:
        with suppress(OSError):
            self._kept.close()

    def _keep(self, chunk: bytes) -> None:
        self._room -= len(chunk)
        with suppress(OSError):
            if self._room >= 0:
                self._kept.write(chunk)
                self._kept.flush()
                return
        self.discard()
