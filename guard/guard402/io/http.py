"""The set-up of every HTTP request that guard402 makes for itself.

There are three ways out, by who chose the URL:

- A seller or a model chose it: the transports of `pinning`, which use no proxy.
- The user chose it, and it may hold a key (an RPC node, a webhook): `SecretUrl`.
- It is a hosted service's: `fetch`.

The last two use the environment's proxy. httpx is imported on first use, since it loads slowly.
"""

import base64
import os
import threading
import time
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from guard402.io.body import Body, read_body
from guard402.io.runtime import SYNC, HttpRuntime, run_sync
from guard402.model import limits
from guard402.model.encoding import dump_json

if TYPE_CHECKING:
    import ssl

    import httpx

USER_AGENT = {"user-agent": "guard402"}
REQUEST_HEADERS = USER_AGENT | {"accept": "application/json", "accept-encoding": "gzip"}
_JSON_BODY = {"content-type": "application/json"}

# Making a transport imports modules and loads certificates. A child that is forked meanwhile would
# wait for ever on the locks that this holds, so a fork waits until the set-up is done.
_setting_up = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_setting_up.acquire,
        after_in_parent=_setting_up.release,
        after_in_child=_setting_up.release,
    )


def import_libraries() -> None:
    """Imports all that a request needs, for a caller that will send it from a background thread.

    A child that is forked while that thread is importing would wait for the import for ever.
    """
    for module in ("httpx", "httpcore", "urllib.request", "encodings.idna"):
        import_module(module)


def tls_context() -> "ssl.SSLContext":
    """Returns a shared context, since loading the certificates takes longer than a probe."""
    with _setting_up:
        return _load_certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=1)
def _load_certificates(*_cache_key: str | None) -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()


async def fetch(
    runtime: HttpRuntime,
    url: str,
    json_body: bytes | None,
    headers: Mapping[str, str],
    seconds: float,
    max_bytes: int,
) -> "tuple[httpx.Response, Body]":
    """Sends a GET, or a POST if there is a body, and reads the response within the bounds.

    It follows no redirect and keeps no cookie. Raises httpx's errors, which may quote the URL.
    """
    import httpx

    deadline = time.monotonic() + seconds
    method, content_type = ("GET", {}) if json_body is None else ("POST", _JSON_BODY)
    headers = {**REQUEST_HEADERS, **content_type, **headers}
    # This uses a client, since a bare transport would ignore the environment's proxy.
    kind = httpx.Client if runtime is SYNC else httpx.AsyncClient
    client: Any = kind(verify=await runtime.call(tls_context), timeout=seconds)
    try:
        request = client.build_request(method, url, headers=headers, content=json_body)
        response = await runtime.resolve(client.send(request, stream=True))
        return response, await read_body(httpx, runtime, response, max_bytes, deadline)
    finally:
        await runtime.close(client)


class PostError(Exception):
    """A post to a `SecretUrl` got no whole response. The message never holds the URL."""

    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


class Posted(NamedTuple):
    """The response to a post."""

    status: int
    content: bytes
    retry_after: str = ""  # the header, as it came


class SecretUrl:
    """Posts JSON to a URL that may hold a key, and keeps that URL out of errors and logs.

    Threads share its connections, and a forked child makes its own.
    """

    def __init__(self, url: str) -> None:
        self._url = url
        self._transports: dict[int, httpx.HTTPTransport] = {}  # by process id

    def post(self, document: Any, seconds: float) -> Posted:
        """Blocks. Raises only PostError."""
        import httpx

        try:
            response, body = self._exchange(dump_json(document).encode(), seconds)
        except httpx.TimeoutException:
            body = Body(problem="too_slow")
        # The last three come from a proxy or certificate setting that httpx cannot use.
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError) as error:
            raise PostError(f"it could not be reached ({type(error).__name__})") from None
        if body.problem == "too_slow":
            raise PostError("it timed out", timed_out=True)
        if body.problem == "too_large":
            size = limits.RPC_ANSWER_BYTES // limits.MIB
            raise PostError(f"its answer is over the limit of {size} MiB")
        if body.problem:
            raise PostError(f"its answer is {body.problem}")
        return Posted(response.status_code, body.content, response.headers.get("retry-after", ""))

    def close(self) -> None:
        if transport := self._transports.pop(os.getpid(), None):
            transport.close()

    def _exchange(self, content: bytes, seconds: float) -> "tuple[httpx.Response, Body]":
        import httpx

        url, headers = httpx.URL(self._url), _JSON_BODY | USER_AGENT
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            headers["authorization"] = f"Basic {login}"
        timeout = {"timeout": httpx.Timeout(seconds).as_dict()}
        request = httpx.Request("POST", url, headers=headers, content=content, extensions=timeout)
        deadline, pid = time.monotonic() + seconds, os.getpid()
        # This uses a bare transport, because a client logs each URL.
        transport = self._transports.get(pid) or self._transports.setdefault(pid, _transport(url))
        response = transport.handle_request(request)
        try:
            body = run_sync(read_body(httpx, SYNC, response, limits.RPC_ANSWER_BYTES, deadline))
        finally:
            response.close()
        return response, body


def _transport(url: "httpx.URL") -> "httpx.HTTPTransport":
    """Makes a transport that goes through the environment's proxy for `url`, if there is one."""
    from urllib.request import getproxies, proxy_bypass

    import httpx

    proxies = {} if proxy_bypass(url.netloc.decode()) else getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
    with _setting_up:
        return httpx.HTTPTransport(proxy=proxy)
