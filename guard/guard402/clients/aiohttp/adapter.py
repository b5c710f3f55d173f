"""One request of an `aiohttp.ClientSession`."""

import copy
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import httpx
from aiohttp import ClientError, ClientHandlerType, ClientRequest, ClientResponse
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict, CIMultiDictProxy

from guard402.clients.aiohttp import bodies
from guard402.clients.aiohttp.deadline import Deadline
from guard402.clients.aiohttp.watched import watch
from guard402.clients.http.adapter import Headers, wait_for_chunk
from guard402.clients.http.delivery import Delivery
from guard402.clients.http.facts import merged
from guard402.clients.http.session_adapter import Call, SessionAdapter
from guard402.dialects.dialect import Reply
from guard402.io.body import Body, decode, inflate_with, read_chunks
from guard402.io.runtime import ASYNC
from guard402.model import limits
from guard402.model.request import RequestFacts, describe_request

_BROKEN = (ClientError, HttpProcessingError, OSError)


class AiohttpCall(Call):
    def __init__(self, deadline: Deadline, inflates: bool) -> None:
        """`inflates` is aiohttp's `auto_decompress`."""
        super().__init__()
        self.deadline, self.inflates = deadline, inflates
        self.uploads: list[bodies.KeptPayload] = []
        self._lost: ClientRequest | None = None

    async def start(self, request: ClientRequest, handler: ClientHandlerType) -> ClientResponse:
        """The first middleware. A request that comes after an error is aiohttp's second try."""
        self.deadline.start(request)
        lost, self._lost = self._lost, None
        if lost and bodies.is_kept(lost) and not bodies.is_kept(request):
            # aiohttp 3.14.3 and older make it from what is left of the file or the generator.
            # That would be another body, and so a second purchase.
            request._body, request = lost._body, lost
            request.update_expect_continue()
        try:
            return await handler(request)
        except ClientError:
            self._lost = request
            raise


class AiohttpAdapter(SessionAdapter[ClientResponse]):
    _call: AiohttpCall
    _request: ClientRequest
    _unpaid: ClientResponse  # the answer to the caller's own request

    def __init__(
        self,
        handler: ClientHandlerType,
        request: ClientRequest,
        call: AiohttpCall,
        jar_owner: str | None,
    ) -> None:
        upload = None
        if kept := bodies.keep_upload(request):
            call.uploads.append(kept)
            upload = kept.upload
        super().__init__(ASYNC, request, upload, call, jar_owner)
        self._handler = handler
        self._may_have_left = False

    def _content(self) -> bytes:
        return bodies.in_memory(self._request)

    def _describe(self, body: Iterable[bytes]) -> RequestFacts:
        request, headers = self._request, merged(self._request.headers)
        if request.compress:  # aiohttp compresses the body as it writes, after we have seen it.
            headers.pop("content-encoding", None)
        return describe_request(request.method, str(request.url), headers, body)

    async def _send_unpaid(self) -> ClientResponse:
        self._unpaid = await self._send(self._request)
        return self._unpaid

    async def _send(self, request: ClientRequest) -> ClientResponse:
        response = await self._handler(request)
        protocol = response.connection and response.connection.protocol
        if protocol is not None and response.status == 402 and "expect" in request.headers:
            # The seller may still await the body. aiohttp 3.14.0 and older would use the
            # connection again, and the payment would be taken for that body.
            protocol.force_close()
        return response

    async def _send_paid(self, fields: Mapping[str, str], timeout: float) -> ClientResponse:
        self._may_have_left = False
        request, deadline = copy.copy(self._request), self._call.deadline
        request.headers = self._request.headers.copy()
        request.update_expect_continue()  # The first request has used up its own wait.
        send = request.send

        # aiohttp writes a request only here. A connector, which comes first, never sees a payment.
        async def send_with_payment(connection: Any) -> ClientResponse:
            self._may_have_left = True
            request.headers.update(fields)
            if deadline.sock_read:
                connection.protocol.read_timeout = max(deadline.sock_read, timeout)
            return await send(connection)

        vars(request)["send"] = send_with_payment
        try:
            deadline.check()
            deadline.allow(timeout)
            return await self._send(request)
        finally:
            # The response, its errors and any trace all keep a view of these headers.
            request.headers.clear()
            request.headers.extend(self._request.headers)
            del vars(request)["send"]  # In a cycle, a response that is dropped would live on.

    def never_sent(self) -> bool:
        return not self._may_have_left

    def _head(self, response: ClientResponse) -> tuple[int, Any]:
        return response.status, response.headers

    def _location(self, headers: Any) -> str | None:
        return headers.get("location") or headers.get("uri") or None

    def _header_list(self, response: ClientResponse) -> Headers:
        return list(response.headers.items())

    async def _read_body(
        self, response: ClientResponse, max_bytes: int, patience: float | None
    ) -> Body:
        sock_read = self._call.deadline.sock_read
        wait = wait_for_chunk(sock_read and max(sock_read, patience or 0), patience)
        chunks = bodies.chunks_of(response.content, wait)
        deadline = time.monotonic() + limits.CHALLENGE_READ_SECONDS
        body = await read_chunks(ASYNC, chunks, max_bytes, deadline, _BROKEN, TimeoutError)
        self._call.deadline.check()  # That timeout is the call's, and no fault of this body.
        encoding = "" if self._call.inflates else response.headers.get("content-encoding", "")
        decode(body, encoding, max_bytes, inflate_with(httpx))
        return body

    def pass_on(self, response: ClientResponse, reply: Reply) -> ClientResponse:
        bodies.put_back(response.content, b"".join(reply.body.raw))
        return response

    async def discard(self, response: ClientResponse) -> None:
        if not response.closed:
            response.close()

    def _made_up(self, headers: Headers, content: bytes) -> ClientResponse:
        """A changed copy of the first 402, since the constructor differs between releases."""
        fields = CIMultiDict([*headers, ("Content-Length", str(len(content)))])
        response = copy.copy(self._unpaid)
        response._cache, response._request_info = {}, self._request.request_info
        response._headers = CIMultiDictProxy(fields)
        response._raw_headers = tuple(
            (name.encode(errors="surrogateescape"), value.encode(errors="surrogateescape"))
            for name, value in fields.items()
        )
        response._raw_cookie_headers = tuple(fields.getall("set-cookie", ()))
        response._writer = response._connection = None
        response.content, response._released = bodies.stream_of(content), False
        return response

    def _add_cookies(self, response: ClientResponse, set_cookies: Sequence[str]) -> None:
        response._raw_cookie_headers = (*set_cookies, *(response._raw_cookie_headers or ()))

    def _has_nothing_to_read(self, response: ClientResponse) -> bool:
        return response.content.at_eof() and response.content.exception() is None

    def _watch_body(self, response: ClientResponse, delivery: Delivery) -> None:
        watch(response, delivery)
