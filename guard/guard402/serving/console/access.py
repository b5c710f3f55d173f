"""Who may use the console. Any web page that the operator opens can send requests to loopback."""

import re
import secrets
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SECRET_HEADER = "Guard402-Console"

# Any port will do, since an SSH forward has its own. A name that DNS can point here will not.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_ON_EVERY_ANSWER = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # With no-referrer, a browser may send "Origin: null".
    "Cache-Control": "no-store",
}


class Access:
    """Passes on only the console's own page's requests. `public` paths need no secret."""

    def __init__(self, app: ASGIApp, secret: str, public: Collection[str]) -> None:
        self._app, self._secret, self._public = app, secret.encode(), public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ON_EVERY_ANSWER)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origins = headers.get("host", ""), headers.getlist("origin")
        if not _OWN_HOST.fullmatch(host):
            return PlainTextResponse("The console answers only at 127.0.0.1 or localhost.", 403)
        # A browser leaves out Origin when a page reads from its own server.
        is_plain_read = scope["method"] in ("GET", "HEAD") and not origins
        if not is_plain_read and origins != [f"http://{host}"]:
            return PlainTextResponse("The console answers only its own page.", 403)
        given = headers.get(SECRET_HEADER, "").encode()
        if scope["path"] not in self._public and not secrets.compare_digest(given, self._secret):
            return PlainTextResponse("Open the whole address that guard402 printed.", 401)
        return None
