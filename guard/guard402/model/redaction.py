"""Cuts a request's secrets out of a seller's text.

Some sellers repeat the request in their errors, which we would otherwise log and store.
"""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from guard402.model.encoding import decode_header, object_at, text_at

CREDENTIAL_NAME = re.compile(r"auth|cookie|key|token|secret|session|sign-in")
SHORTEST_SECRET = 8  # A shorter value is likely to be an ordinary word of the seller's text.
_MARK = "…"
_SHORT_CREDENTIAL_NAME = re.compile(r"pass|pw|pin|otp|sig|code|cred")
# A field of JSON or of a form.
_CREDENTIAL_FIELD = re.compile(
    rf'(?i)(?:{CREDENTIAL_NAME.pattern}|pass)[\w-]{{0,40}}(?:"\s*:\s*"|=)([^"&\s]+)'
)
_LONG_WORD = re.compile(rf"\S{{{SHORTEST_SECRET},}}")


def request_secrets(url: str, headers: Mapping[str, str]) -> list[str]:
    return [*query_secrets(url), *credential_secrets(url, headers)]


def query_secrets(url: str) -> list[str]:
    query = urlsplit(url).query
    values = [*re.findall(r"=([^&]+)", query), *(value for _, value in parse_qsl(query))]
    return [query] * (len(query) > 1) + _long_enough(values)


def shown_query(query: str) -> str:
    """The query for a person to read: without credentials, or any word that could be one."""
    shown = []
    for name, value in parse_qsl(query, keep_blank_values=True):
        if not value.strip("="):  # It may be a bare key, padded if it is in base64.
            shown.append(_LONG_WORD.sub(_MARK, name))
        elif CREDENTIAL_NAME.search(name.lower()) or _SHORT_CREDENTIAL_NAME.search(name.lower()):
            shown.append(f"{name}={_MARK}")
        else:
            shown.append(f"{name}={_LONG_WORD.sub(_MARK, value.replace('&', '%26'))}")
    return "&".join(shown)


def without_query_values(text: str) -> str:
    """For text that ends in what `shown_query` gave."""
    start, mark, query = text.partition("?")
    names = (part.partition("=")[0] + "=" if "=" in part else "" for part in query.split("&"))
    return start + mark + "&".join(name + _MARK for name in names) if query else text


def credential_secrets(url: str, headers: Mapping[str, str]) -> list[str]:
    """Returns the credentials in a URL and its headers, whose names must be in lower case."""
    parts = urlsplit(url)
    values = [value for name, value in headers.items() if CREDENTIAL_NAME.search(name)]
    values += [unquote(parts.username or ""), unquote(parts.password or "")]
    scheme, _, login = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            values += base64.b64decode(login).decode().split(":", 1)
    return _long_enough([*values, *re.split(r'[\s;,="]+', " ".join(values))])


def body_secrets(body: bytes) -> list[str]:
    values = _CREDENTIAL_FIELD.findall(body.decode(errors="replace"))
    return _long_enough([*values, *map(unquote, values)])


def payment_secrets(header: str) -> list[str]:
    """Returns the header of a payment or a sign-in, and the proofs in it.

    All are secrets, because whoever reads one can spend it on content. An extension, such as a
    permit, may have a signature of its own.
    """
    document = {}
    with suppress(ValueError):  # A caller may bring a header of its own.
        document = object_at(decode_header(header))
    payload = object_at(document, "payload") or document
    proofs = [text_at(payload, "signature") or text_at(payload, "transaction")]
    for extension in object_at(document, "extensions").values():
        proofs.append(text_at(object_at(extension, "info"), "signature"))
    return _long_enough([header.rstrip("="), *(proof.removeprefix("0x") for proof in proofs)])


def redacted(text: str, secrets: Iterable[str], mark: str = _MARK) -> str:
    """Replaces each secret in `text` with `mark`.

    If `text` is an excerpt that ends in the middle of a secret, that part is replaced too.
    """
    spelt = {each for secret in secrets for each in spellings(secret)}
    for secret in sorted(spelt, key=len, reverse=True):
        text = text.replace(secret, mark)
        start = text.rfind(secret[:SHORTEST_SECRET])
        if start >= 0 and text.endswith(_MARK) and secret.startswith(text[start:-1]):
            text = text[:start] + mark
    return text


def spellings(secret: str) -> list[str]:
    """As it was sent, and as a seller may repeat it in a URL or in JSON."""
    in_url = quote(secret, safe="", errors="replace")
    return [secret, *_long_enough([in_url, unquote(secret), secret.replace("/", "\\/")])]


def _long_enough(values: Iterable[str]) -> list[str]:
    return [value for value in values if len(value) >= SHORTEST_SECRET]
