"""Reads the values of curl's flags, as curl does."""

import base64
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

import httpx

from guard402.model.encoding import load_json
from guard402.model.errors import InputError
from guard402.model.headers import TOKEN, given_header

BodyFlag = tuple[str, str]  # a flag's long name, such as "--data-raw", and its value

_FORM_OPTION = re.compile(r';\s*(type|filename)=("[^"]*"|[^;]*)')


class Content(NamedTuple):
    body: bytes
    content_type: str


class Message(NamedTuple):
    method: str
    url: httpx.URL
    headers: httpx.Headers
    body: bytes | None


def read_message(
    url: str,
    method: str | None,
    lines: Iterable[str],
    data: Sequence[BodyFlag],
    *,
    data_in_query: bool,
    login: str | None,
    user_agent: str | None,
) -> Message:
    """The request that curl would send. A header from -H wins over any that a flag implies."""
    if method is not None and not TOKEN.fullmatch(method):
        raise InputError("usage", "-X takes a method, such as POST.")
    target, headers, body = _url(url), header_lines(lines), None
    for framing in ("Content-Length", "Transfer-Encoding"):
        headers.pop(framing, None)  # Pasted from a browser, they rarely fit the body.
    implied = [] if login is None else [f"Authorization: {_basic(login)}"]
    implied += [] if user_agent is None else [f"User-Agent: {user_agent}"]
    if any(name == "--json" for name, _ in data):
        implied.append("Accept: application/json")
    if data and data_in_query:
        target = _with_query(target, data)
    elif data:
        body, content_type = _content(data)
        headers["Content-Type"] = _labelled(headers.get("Content-Type"), content_type)
    own = [pair for pair in header_lines(implied).raw if pair[0].decode() not in headers]
    method = method or ("GET" if body is None else "POST")
    return Message(method, target, httpx.Headers([*headers.raw, *own]), body)


def header_lines(lines: Iterable[str]) -> httpx.Headers:
    pairs = []
    for line in lines:
        name, colon, value = line.partition(":")
        pairs.append(given_header(name if colon else "", value))
    return httpx.Headers(pairs)


def text_or_file(value: str) -> bytes:
    return _file(value[1:]) if value.startswith("@") else os.fsencode(value)


def _basic(login: str) -> str:
    if ":" not in login:
        raise InputError("usage", "-u takes USER:PASSWORD. For no password, end it with the colon.")
    return f"Basic {base64.b64encode(os.fsencode(login)).decode()}"


def _content(flags: Sequence[BodyFlag]) -> Content:
    """Joins the body flags, in the order in which they were given."""
    names = {name for name, _ in flags}
    if names == {"--form"}:
        return _multipart([value for _, value in flags])
    if "--form" in names:
        raise InputError("usage", "-F makes the whole body, so it excludes -d and --json.")
    body = b""
    for name, value in flags:
        body += b"&" * (bool(body) and name != "--json") + _part(name, value)
    is_json = "--json" in names or _is_json(body)
    return Content(body, f"application/{'json' if is_json else 'x-www-form-urlencoded'}")


def _url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
        url.raw_host.decode().encode("idna")  # as the resolver will
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise InputError("bad_url", "The URL must be whole, such as https://api.example.com/search.")


def _with_query(url: httpx.URL, data: Sequence[BodyFlag]) -> httpx.URL:
    if any(name == "--form" for name, _ in data):
        raise InputError("usage", "-G puts the data in the query, so it excludes -F.")
    added = quote(_content(data).body.strip(), safe="%&=+,/:;?@$!'()*[]").encode()
    return url.copy_with(query=b"&".join(filter(None, [url.query, added])))


def _labelled(given: str | None, implied: str) -> str:
    """A form's boundary is added to a type that was given, since only we know it."""
    if given is None:
        return implied
    boundary = implied.partition(";")[2]
    return f"{given.partition(';')[0]};{boundary}" if boundary else given


def _part(flag: str, value: str) -> bytes:
    if flag == "--data-urlencode":
        return _url_encoded(value)
    return os.fsencode(value) if flag == "--data-raw" else text_or_file(value)


def _url_encoded(value: str) -> bytes:
    """The value is CONTENT, NAME=CONTENT or NAME@FILE. The name is sent as it is."""
    name, mark, rest = value.partition("=" if "=" in value else "@")
    if not mark:
        name, rest = "", value
    content = _file(rest) if mark == "@" else os.fsencode(rest)
    return os.fsencode(name) + b"=" * bool(name) + quote_plus(content).encode()


def _multipart(fields: Sequence[str]) -> Content:
    request = httpx.Request("POST", "", files=list(map(_form_field, fields)))
    return Content(request.read(), request.headers["content-type"])


def _form_field(field: str) -> tuple[str, Any]:
    """The field is NAME=TEXT, NAME=@FILE to upload a file, or NAME=<FILE to send its text."""
    name, equals, value = field.partition("=")
    if not equals:
        raise InputError("usage", "-F takes NAME=TEXT or NAME=@FILE.")
    options = {key: text.strip('"') for key, text in _FORM_OPTION.findall(value)}
    value = _FORM_OPTION.sub("", value)
    if value.startswith(("@", "<")):
        path = _unquoted(value[1:])
        content, own_name = _file(path), Path(path).name if value[0] == "@" else None
    else:
        content, own_name = os.fsencode(_unquoted(value)), None
    file = options.get("filename", own_name), content
    return name, (*file, options["type"]) if "type" in options else file


def _unquoted(text: str) -> str:
    if len(text) < 2 or not text[0] == text[-1] == '"':
        return text
    return re.sub(r'\\(["\\])', r"\1", text[1:-1])


def _file(name: str) -> bytes:
    return sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()


def _is_json(body: bytes) -> bool:
    try:
        return isinstance(load_json(body), dict | list)
    except ValueError:
        return False
