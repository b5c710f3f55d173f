"""One request of httpx or httpx2, sync or async. The two libraries have the same shapes."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from guard402.clients.http.adapter import Headers, HttpAdapter, wait_for_chunk
from guard402.clients.http.delivery import Delivery, Unfollowed
from guard402.clients.http.streams import Replay, Upload
from guard402.clients.httpx.delivery import StreamDelivery
from guard402.clients.httpx.send_proof import SendProof
from guard402.clients.httpx.streams import relay
from guard402.clients.httpx.watched import watch
from guard402.dialects.dialect import Reply
from guard402.io.body import Body, read_body
from guard402.io.runtime import HttpRuntime
from guard402.model import limits
from guard402.purchase.attempt import Attempt

if TYPE_CHECKING:
    from httpx import Request, Response


class HttpxAdapter(HttpAdapter["Response"]):
    _request: "Request"

    def __init__(
        self,
        library: Any,
        runtime: HttpRuntime,
        inner: Any,
        request: "Request",
        jar_owner: str | None = None,
    ) -> None:
        """`library` is the module httpx or httpx2, and `inner` is the transport that sends."""
        in_memory = isinstance(request.stream, library.ByteStream)
        upload = None if in_memory else Upload(runtime, request.stream)
        # httpx copies a request's extensions to its redirect.
        super().__init__(runtime, request, upload, request.extensions, jar_owner)
        self._library, self._inner = library, inner
        self._sent = self._copy() if upload else request
        self._is_httpcore = False
        self._proof: SendProof | None = None

    def _content(self) -> bytes:
        return self._request.read()

    async def _send_unpaid(self) -> "Response":
        response: Response = await self.runtime.send(self._inner, self._sent)
        # Only httpcore gives a response its network stream, and only httpcore traces.
        self._is_httpcore = "network_stream" in response.extensions
        return response

    async def _send_paid(self, fields: Mapping[str, str], timeout: float) -> "Response":
        self._proof, request = None, self._copy()
        self._sent = request
        request.headers.update(fields)
        timeouts = request.extensions.get("timeout", {})
        if timeouts.get("read") is not None:
            request.extensions["timeout"] = timeouts | {"read": max(timeouts["read"], timeout)}
        if self._is_httpcore:
            plain = (self._library.HTTPTransport, self._library.AsyncHTTPTransport)
            self._proof = SendProof(self.runtime, request, is_traced=type(self._inner) in plain)
        response: Response = await self.runtime.send(self._inner, request)
        self._proof = None
        return response

    def never_sent(self) -> bool:
        return self._proof is not None and self._proof.never_sent()

    def _head(self, response: "Response") -> tuple[int, Any]:
        return response.status_code, response.headers

    def _header_list(self, response: "Response") -> Headers:
        return response.headers.raw

    def _is_in_memory(self, response: "Response") -> bool:
        return response.is_stream_consumed

    async def _read_body(
        self, response: "Response", max_bytes: int, patience: float | None
    ) -> Body:
        # httpcore takes the read timeout from the request's extensions when the body begins.
        extensions = self._sent.extensions
        timeouts = extensions.get("timeout", {})
        extensions["timeout"] = timeouts | {"read": wait_for_chunk(timeouts.get("read"), patience)}
        try:
            deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
            return await read_body(self._library, self.runtime, response, max_bytes, deadline)
        finally:
            extensions["timeout"] = timeouts

    def pass_on(self, response: "Response", reply: Reply) -> "Response":
        if not response.is_stream_consumed:
            replay = Replay(self.runtime, response.stream, reply.body)
            response.stream = relay(self._library, replay)
        return response

    async def discard(self, response: "Response") -> None:
        if not response.is_closed:
            await self.runtime.close(response)

    def _made_up(self, headers: Headers, content: bytes) -> "Response":
        made = self._library.Response(402, headers=headers, content=content, request=self._request)
        return cast("Response", made)

    def _add_cookies(self, response: "Response", set_cookies: Sequence[str]) -> None:
        earlier = [("set-cookie", cookie) for cookie in set_cookies]
        response.headers = self._library.Headers([*earlier, *response.headers.raw])

    def _watch(self, response: "Response", attempt: Attempt, unfollowed: Unfollowed) -> Delivery:
        # Mock and caching transports answer from memory, with a response that is closed already.
        if response.is_closed and not isinstance(response.stream, self._library.ByteStream):
            response.stream = self._library.ByteStream(b"")
        delivery = StreamDelivery(self.runtime, response, attempt, unfollowed)
        watch(self._library, response, delivery)
        return delivery

    def _copy(self) -> "Request":
        """A private request, so that a payment never reaches a redirect, a hook or a log."""
        request = self._request
        stream = relay(self._library, self._upload) if self._upload else request.stream
        copy = self._library.Request(
            request.method,
            request.url,
            headers=request.headers,
            stream=stream,
            extensions=request.extensions,
        )
        return cast("Request", copy)
