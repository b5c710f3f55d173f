"""The gateway's sockets, and the HTTP/1.1 on them, for both the agent's side and the seller's."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import anyio
import h11
from anyio.abc import ByteStream

from guard402.model import limits

Headers = list[tuple[bytes, bytes]]

BROKEN = (OSError, anyio.BrokenResourceError, anyio.EndOfStream)  # TLS errors and timeouts too
_CHUNK_BYTES = 128 * limits.KIB
_LINGER_SECONDS = 2.0


class Socket(ByteStream):
    """A TCP connection that buffers nothing, unlike the event loop's own.

    So a finished `send` means that the kernel has the bytes, and `has_input` misses no hang-up.
    """

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._socket, self._put_back = connection, b""

    async def receive(self, max_bytes: int = _CHUNK_BYTES) -> bytes:
        data, self._put_back = self._put_back[:max_bytes], self._put_back[max_bytes:]
        while not data:
            await anyio.wait_readable(self._socket)
            with suppress(BlockingIOError):
                if not (data := self._socket.recv(max_bytes)):
                    raise anyio.EndOfStream
        return data

    def put_back(self, data: bytes) -> None:
        self._put_back = data + self._put_back

    def has_input(self) -> bool:
        """Whether a read would end at once: with data, with a hang-up or with an error."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True

    async def send(self, item: bytes) -> None:
        unsent = memoryview(item)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                with anyio.fail_after(limits.GATEWAY_SILENCE_SECONDS):
                    await anyio.wait_writable(self._socket)

    async def send_eof(self) -> None:
        self._socket.shutdown(socket.SHUT_WR)

    async def linger(self) -> None:
        """A close with input unread is a reset, which can destroy an answer on its way."""
        with suppress(*BROKEN), anyio.move_on_after(_LINGER_SECONDS):
            await self.send_eof()
            while True:
                await self.receive()

    def close(self) -> None:
        self._socket.close()

    async def aclose(self) -> None:
        self.close()


async def receive(stream: ByteStream) -> bytes:
    """Empty at the end of the stream."""
    try:
        return await stream.receive(_CHUNK_BYTES)
    except anyio.EndOfStream:
        return b""


class Peer:
    """One end of an HTTP/1.1 connection. `stream` is the socket, or TLS over it."""

    def __init__(self, role: Any, socket: Socket, stream: ByteStream) -> None:
        self.socket, self.stream = socket, stream
        self.http = h11.Connection(role, limits.GATEWAY_HEAD_BYTES)

    async def next_event(self, seconds: float | None) -> Any:
        """A cancellation loses no input. Raises TimeoutError after `seconds` of silence."""
        while (event := self.http.next_event()) is h11.NEED_DATA:
            with anyio.fail_after(seconds):
                self.http.receive_data(await receive(self.stream))
        return event

    async def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.http.send(event) or b"" for event in events):
            await self.stream.send(data)

    def start_next_request(self) -> bool:
        """False if the connection can carry no other."""
        if not (self.http.our_state is self.http.their_state is h11.DONE):
            return False
        self.http.start_next_cycle()
        return True

    @property
    def unparsed(self) -> bytes:
        return self.http.trailing_data[0]


async def splice(
    agent: ByteStream, seller: ByteStream, screen: Callable[[bytes], bytes] = bytes
) -> None:
    """Copies both ways until both have ended, or one breaks. `screen` edits the seller's bytes."""

    async def copy(source: ByteStream, sink: ByteStream, edit: Callable[[bytes], bytes]) -> None:
        with suppress(*BROKEN):
            while data := await receive(source):
                await sink.send(edit(data))
            if isinstance(sink, Socket):  # TLS cannot close one way alone.
                await sink.send_eof()
                if sink is seller:
                    await anyio.sleep(limits.GATEWAY_SILENCE_SECONDS)  # It may still be answering.
        both.cancel_scope.cancel()

    async with anyio.create_task_group() as both:
        both.start_soon(copy, agent, seller, bytes)
        both.start_soon(copy, seller, agent, screen)
