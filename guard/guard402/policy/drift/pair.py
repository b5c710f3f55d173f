"""Checks that two saved answers are both 402s for one resource. Its errors quote neither."""

from collections.abc import Callable
from typing import Any, NamedTuple

from guard402.model import limits
from guard402.model.encoding import decode_header, load_json, object_at
from guard402.model.errors import InputError

SIDES = ("first", "second")


class PairRefused(InputError):
    """The two cannot be compared. `side` is "first", "second", or None if both are at fault."""

    def __init__(self, code: str, reason: str, side: str | None, problem: str, fix: str = ""):
        subject = f"The {side} challenge" if side else "The pair"
        super().__init__(code, f"{subject} is refused: {problem} ({code}).", fix)
        self.reason, self.side = reason, side

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"reason": self.reason, "side": self.side}


class HeaderAndBody(NamedTuple):
    """One 402's decoded header and body. Either is empty if it is missing or unreadable."""

    header: dict[str, Any]
    body: dict[str, Any]


def accepts_of(document: dict[str, Any]) -> list[Any]:
    accepts = document.get("accepts")
    return accepts if isinstance(accepts, list) else []


def first_option(document: dict[str, Any]) -> dict[str, Any]:
    return object_at(next(iter(accepts_of(document)), None))


def bad_shape(reason: str, side: str | None, problem: str, fix: str = "") -> PairRefused:
    return PairRefused("pair_shape_invalid", reason, side, problem, fix)


def check_size(size: int) -> None:
    if size > limits.PAIR_BYTES:
        raise bad_shape("over_size_cap", None, f"it is over the cap of {limits.PAIR_BYTES:,} bytes")


def read_pair(pair: dict[str, Any]) -> tuple[HeaderAndBody, HeaderAndBody, str]:
    """Returns the two challenges and their URL. Each check runs on both sides before the next."""
    if not pair.keys() & set(SIDES):
        fix = 'Give two challenges, or one object with "first" and "second".'
        raise bad_shape("not_two_challenges", None, "it has no `first` and `second`", fix)
    for side in SIDES:
        _check_shape(side, pair.get(side))
    first, second = (_decode(side, pair[side]) for side in SIDES)
    url, other = _resource("first", first), _resource("second", second)
    if url != other:
        fix = "Compare two quotes for one URL, with the same query."
        raise PairRefused(
            "not_a_pair", "different_resources", None, "the resource URLs differ", fix
        )
    return first, second, url


def _check_shape(side: str, challenge: Any) -> None:
    if not isinstance(challenge, dict):
        raise bad_shape("not_an_object", side, "it is missing, or not a JSON object")
    status, body = challenge.get("status"), challenge.get("body")
    header = challenge.get("payment_required_header")
    if status is not None and type(status) not in (int, float):
        raise bad_shape("bad_status", side, "`status` is not a number")
    if not isinstance(body, dict | str | None):
        raise bad_shape("bad_body", side, "`body` is not an object, a string or null")
    if not isinstance(header, str | None):
        raise bad_shape("bad_header", side, "`payment_required_header` is not a string or null")
    if body is None and header is None:
        raise bad_shape("no_carrier", side, "it has neither `body` nor `payment_required_header`")


def _decode(side: str, challenge: dict[str, Any]) -> HeaderAndBody:
    status = challenge.get("status")
    if status not in (None, 402):
        problem = f"its status is {status if 0 <= status < 1000 else 'out of range'}, not 402"
        fix = "To follow a redirect, use `curl -siL`." if 300 <= status < 400 else ""
        raise PairRefused("not_a_402_artefact", "status_not_402", side, problem, fix)
    documents = HeaderAndBody(
        header=_object_in(challenge.get("payment_required_header"), decode_header),
        body=_object_in(challenge.get("body"), load_json),
    )
    if not any(map(accepts_of, documents)):
        problem = "neither its header nor its body decodes to an object with an entry in `accepts`"
        fix = "The challenge may be in a header, so save the answer with `curl -si`."
        raise PairRefused("not_a_402_artefact", "no_accepts", side, problem, fix)
    if any(len(accepts_of(document)) > limits.PAIR_OPTIONS for document in documents):
        raise bad_shape("too_many_options", side, f"it has over {limits.PAIR_OPTIONS:,} options")
    return documents


def _object_in(saved: Any, decode: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return object_at(decode(saved.lstrip("\ufeff")) if isinstance(saved, str) else saved)
    except ValueError:
        return {}


def _resource(side: str, documents: HeaderAndBody) -> str:
    urls = set()
    for document in documents:
        named = (object_at(document, "resource").get("url"), first_option(document).get("resource"))
        urls.update([url.removesuffix("/") for url in named if url and isinstance(url, str)][:1])
    if len(urls) == 1:
        return urls.pop()
    problem = "its header and body name different resources" if urls else "it has no resource URL"
    raise PairRefused("not_a_pair", "resource_unverifiable", side, problem)
