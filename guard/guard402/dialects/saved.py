"""A seller's answer as someone saved it."""

import os
import re
from dataclasses import dataclass
from typing import Any

from guard402.dialects.challenge import OTHER_CHALLENGE_HEADER, challenge_header
from guard402.dialects.har import is_har, paywall_in
from guard402.dialects.other_protocols import payment_schemes
from guard402.io.input_files import bad_file, decoded, read_input
from guard402.model import limits
from guard402.model.challenge import CHALLENGE_HEADER
from guard402.model.encoding import decode_header, dump_json, load_json, text_at
from guard402.model.errors import InputError

_FORM = (
    'A capture is {"status": 402, "body": an object, a string or null, '
    '"payment_required_header": base64 or null}.'
)


@dataclass(frozen=True, slots=True)
class SavedAnswer:
    status: int
    header: str | None  # PAYMENT-REQUIRED, still encoded
    body: bytes
    method: str = ""  # The request is known only if the capture names it.
    url: str = ""
    www_authenticate: str = ""


def is_submission(document: Any) -> bool:
    return isinstance(document, dict) and (
        "payment_required_header" in document or "body" in document
    )


def read_submission(document: Any) -> SavedAnswer:
    """Reads the submission form, which is what `Challenge.to_capture` writes.

    Other keys, such as a time, are ignored.
    """
    if not is_submission(document):
        raise _bad("it has neither `body` nor `payment_required_header`")
    status, header = document.get("status"), document.get("payment_required_header")
    if status is not None and not re.fullmatch(r"[1-5][0-9]{2}(\.0)?", str(status).strip()):
        raise _bad("`status` is not an HTTP status")
    if not isinstance(header, str | None):
        raise _bad("`payment_required_header` is not a string")
    body = document.get("body")
    text = body if isinstance(body, str) else "" if body is None else dump_json(body)
    return SavedAnswer(
        status=int(float(status or 402)),
        header=(header or "").strip() or None,
        body=text.encode(errors="replace"),
        method=text_at(document, "method").strip().upper(),
        url=text_at(document, "url").strip(),
        www_authenticate=text_at(document, "www_authenticate"),
    )


def _bad(problem: str) -> InputError:
    return InputError("bad_capture", f"The capture cannot be read: {problem}.", _FORM)


def read_saved_file(path: os.PathLike[str]) -> dict[str, Any]:
    """Reads a file that holds a JSON object, or a 402 in any form that `read_saved` takes."""
    text = read_input(path, limits.SAVED_BYTES)
    try:
        return read_saved(text)
    except InputError as error:
        raise bad_file(path, f"I{error.message[1:]}.\n{error.fix}") from None


_STATUS_LINE = re.compile(r"\s*HTTP/[0-9.]+ +([0-9]{3})\b", re.IGNORECASE)
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_HEADER, _OTHER_HEADER, _AUTHENTICATE = (
    re.compile(rf"(?im)^[ \t]*{name}[ \t]*:(.*(?:\n[^:\n]+$)*)")
    for name in (CHALLENGE_HEADER, OTHER_CHALLENGE_HEADER, "WWW-Authenticate")
)
_BASE64 = re.compile(r"[A-Za-z0-9+/=_\s-]+")
_FIX = "Save the 402 with `guard402 capture URL` or `curl -si URL`."


def decode_text(data: bytes) -> str:
    try:
        return decoded(data)
    except UnicodeDecodeError:
        raise _unreadable("it is not UTF-8 or UTF-16 text") from None


def read_saved(text: str) -> dict[str, Any]:
    """Reads a saved 402 as a JSON object.

    A HAR, `curl -i` output and a bare base64 header are converted to the submission form. Any other
    JSON object is returned as it is.
    """
    whole = re.sub(r"\r{0,2}\n|\r", "\n", text).lstrip("\ufeff")
    text = whole.strip()
    if not text:
        raise _unreadable("it is empty")
    if _STATUS_LINE.match(text):
        return _last_answer(text)
    if text.startswith(("{", "[")):
        return _json_object(whole)  # so that a syntax error counts every line
    named = _HEADER.match(text) or _OTHER_HEADER.match(text)
    header = named[1] if named else text
    if not _BASE64.fullmatch(header):
        raise _unreadable(_what_it_is(text))
    try:
        decode_header(header)
    except ValueError:
        problem = "it is not a whole base64 header with a JSON object inside; it may be cut short"
        raise _unreadable(problem) from None
    return {"body": None, "payment_required_header": "".join(header.split())}


def as_submission(document: dict[str, Any]) -> dict[str, Any]:
    """Returns the submission form of a document, which may be a 402's body saved by itself."""
    is_wrapped = document.keys() & {"status", "body", "payment_required_header"}
    return document if is_wrapped and "accepts" not in document else {"body": document}


def _last_answer(text: str) -> dict[str, Any]:
    """Reads the last response in `curl -i` output.

    Before that response, curl prints the headers of any redirects, of a proxy's CONNECT and of 100
    Continue.
    """
    status, head, start = 0, "", 0
    while line := _STATUS_LINE.match(text, start):
        gap = _BLANK_LINE.search(text, line.end())
        end, start = gap.span() if gap else (len(text), len(text))
        status, head = int(line[1]), text[line.end() : end]
    body, usual, other = text[start:], _HEADER.search(head), _OTHER_HEADER.search(head)
    header = usual[1] if usual else None
    if other and not usual:
        headers = {OTHER_CHALLENGE_HEADER.lower(): other[1]}
        header = challenge_header(headers, body.encode(errors="replace"))
    # Only the schemes' names are kept, which is enough to say what the seller wants.
    schemes = ", ".join(payment_schemes(",".join(_AUTHENTICATE.findall(head))))
    return {
        "status": status,
        "body": body,
        "payment_required_header": header and "".join(header.split()),
    } | ({"www_authenticate": schemes} if schemes else {})


def _json_object(text: str) -> dict[str, Any]:
    try:
        document = load_json(text)
    except ValueError as error:
        raise _unreadable(f"it is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise _unreadable("it is a JSON list, not an object")
    try:
        return paywall_in(document) if is_har(document) else document
    except ValueError as error:
        raise _unreadable(str(error)) from None


def _what_it_is(text: str) -> str:
    if re.search(r"(?m)^< HTTP/", text):
        return "it is the output of `curl -v`, not of `curl -i`"
    if re.search(r"(?m)^HTTP/", text):
        return "it has other text before its HTTP status line"
    if text.startswith("<"):
        return "it is a web page"
    if re.match(r"https?://", text):
        return "it is a URL, not an answer"
    return "it is not JSON, a HAR, `curl -i` output or a base64 header"


def _unreadable(problem: str) -> InputError:
    return InputError("bad_capture", problem, _FIX)
