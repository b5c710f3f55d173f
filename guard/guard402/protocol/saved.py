"""A seller's answer as someone saved it."""

import re
from dataclasses import dataclass
from typing import Any

from guard402.protocol.encoding import dump_json, text_at
from guard402.protocol.errors import InputError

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


def is_submission(document: Any) -> bool:
    return isinstance(document, dict) and (
        "payment_required_header" in document or "body" in document
    )


def read_submission(document: Any) -> SavedAnswer:
    """The form that `Challenge.to_capture` writes. Other keys, such as a time, are passed over."""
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
    )


def _bad(problem: str) -> InputError:
    return InputError("bad_capture", f"The capture cannot be read: {problem}.", _FORM)
