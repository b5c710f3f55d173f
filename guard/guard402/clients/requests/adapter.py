"""One request of a `requests.Session`."""

from collections.abc import Mapping, Sequence
from http.client import HTTPMessage
from io import BytesIO
from types import SimpleNamespace
from typing import Any, cast

from requests import PreparedRequest, RequestException, Response
from requests.adapters import HTTPAdapter
from requests.cookies import extract_cookies_to_jar
from urllib3 import HTTPHeaderDict, HTTPResponse, Timeout

from guard402.clients.http.adapter import Headers
from guard402.clients.http.delivery import Delivery
from guard402.clients.http.session_adapter import Call, SessionAdapter
from guard402.clients.http.streams import Relay, Upload
from guard402.clients.requests import bodies
from guard402.clients.requests.watched import watch
from guard402.dialects.dialect import Reply
from guard402.io.body import Body
from guard402.io.runtime import SYNC


class RequestsAdapter(SessionAdapter[Response]):
    def __init__(
        self,
        inner: Any,
        request: PreparedRequest,
        options: dict[str, Any],
        call: Call,
        jar_owner: str | None,
    ) -> None:
        """`inner` is the mounted adapter, and `options` are the arguments of its `send`."""
        self._body = bodies.in_memory(request.body)
        upload = Upload(SYNC, bodies.chunks_of(request.body)) if self._body is None else None
        super().__init__(SYNC, request, upload, call, jar_owner)
        self._inner, self._options = inner, options

    def _content(self) -> bytes:
        return self._body or b""

    async def _send_unpaid(self) -> Response:
        return self._send(self._copy() if self._upload else self._request, self._options)

    async def _send_paid(self, fields: Mapping[str, str], timeout: float) -> Response:
        request = self._copy()
        request.headers.update(fields)
        raised = _at_least(self._options.get("timeout"), timeout)
        return self._send(request, self._options | {"timeout": raised})

    def _send(self, request: PreparedRequest, options: dict[str, Any]) -> Response:
        """What the caller finds on a response or an error, and may resend, is its own request."""
        try:
            response: Response = self._inner.send(request, **options)
        except RequestException as error:
            for holder in (error, error.response):
                if holder is not None and holder.request is not None:
                    holder.request = self._request
            raise
        if request is not self._request:
            response.request = self._request
        return response

    def _copy(self) -> Any:
        request = self._request.copy()
        if self._upload:
            request.body = Relay(self._upload)
        return request

    def never_sent(self) -> bool:
        """urllib3 does not show when it writes, and it retries out of our sight."""
        return False

    def _head(self, response: Response) -> tuple[int, Any]:
        return response.status_code, response.headers

    def _header_list(self, response: Response) -> Headers:
        # requests joins cookies with commas, which their dates hold too.
        others = [pair for pair in response.headers.items() if pair[0].lower() != "set-cookie"]
        cookies = _cookie_source(response).get_all("set-cookie", [])
        return [*others, *(("Set-Cookie", cookie) for cookie in cookies)]

    def _is_in_memory(self, response: Response) -> bool:
        return bodies.is_read(response)

    async def _read_body(self, response: Response, max_bytes: int, patience: float | None) -> Body:
        return await bodies.read_ahead(response, max_bytes, patience)

    def pass_on(self, response: Response, reply: Reply) -> Response:
        bodies.put_back(response, reply.body)
        return response

    async def discard(self, response: Response) -> None:
        if response.raw is not None:
            response.close()

    def _made_up(self, headers: Headers, content: bytes) -> Response:
        fields, message = HTTPHeaderDict(headers), HTTPMessage()
        fields["Content-Length"] = str(len(content))
        for cookie in fields.getlist("set-cookie"):
            message["Set-Cookie"] = cookie
        head: Any = SimpleNamespace(msg=message, isclosed=lambda: True, close=lambda: None)
        raw = HTTPResponse(
            BytesIO(content),
            fields,
            status=402,
            reason="Payment Required",
            preload_content=False,
            original_response=head,
        )
        response = HTTPAdapter.build_response(self._inner, self._request, raw)
        vars(response).update(_content=content, _content_consumed=True)  # A close keeps these.
        return response

    def _add_cookies(self, response: Response, set_cookies: Sequence[str]) -> None:
        message = _cookie_source(response)
        own = message.get_all("set-cookie", [])
        del message["set-cookie"]
        for cookie in (*set_cookies, *own):
            message["Set-Cookie"] = cookie
        cast(Any, extract_cookies_to_jar)(response.cookies, self._request, response.raw)

    def _has_nothing_to_read(self, response: Response) -> bool:
        # Mocks and caches answer from memory.
        return bodies.is_read(response) or getattr(response.raw, "length_remaining", None) == 0

    def _watch_body(self, response: Response, delivery: Delivery) -> None:
        watch(response, delivery)


def _cookie_source(response: Response) -> HTTPMessage:
    """The headers from which requests fills a jar."""
    original = getattr(response.raw, "_original_response", None)
    return original.msg if original else HTTPMessage()


def _at_least(timeout: Any, seconds: float) -> Any:
    """A timeout in any of its forms, with its wait for an answer raised to `seconds`."""
    if isinstance(timeout, Timeout):
        started = timeout.clone()
        started.start_connect()
        timeout = timeout.connect_timeout, started.read_timeout
    connect, read = timeout if isinstance(timeout, tuple) else (timeout, timeout)
    return timeout if read is None or read >= seconds else (connect, seconds)
