"""`guard402 capture`: saves a 402 in the form that `diff`, `preflight` and `watch` read."""

from collections.abc import Iterable
from typing import Any

from guard402.model import limits
from guard402.model.assets import Asset
from guard402.model.encoding import load_json, object_at
from guard402.model.errors import GuardError
from guard402.model.times import iso
from guard402.sellers.inspector import Inspector, StoreSetting
from guard402.sellers.prober import Headers, Target


class NothingToCapture(GuardError):
    """The answer had no challenge. `is_final` is false if another try may find one."""

    is_final = False


def capture(
    url: str,
    *,
    method: str | None = None,
    body: bytes | str | None = None,
    headers: Headers = None,
    allow_private: bool = False,
    timeout: float = limits.PROBE_SECONDS,
    assets: Iterable[Asset] = (),
    store: StoreSetting = None,
) -> dict[str, Any]:
    """Sends one unpaid request, records it for `history`, and returns the answer as JSON."""
    with Inspector(allow_private, timeout, assets, store) as inspector:
        seen = inspector.inspect(Target.of(url, method, body, headers)).seen
    if seen.challenge is None or seen.answered is None:
        why = seen.absence()
        error = NothingToCapture(why.rule, f"Nothing was captured: {why.message}.", why.fix)
        error.is_final = why.status == "FAIL"
        raise error
    try:
        document = object_at(load_json(seen.body)) or None
    except ValueError:
        document = None  # A paywall's web page holds no terms, and may be over diff's size cap.
    return {
        "status": seen.status,
        "body": document,
        "payment_required_header": seen.challenge_header,
        "method": seen.answered.method,
        "url": seen.answered.url,
        "captured_at": iso(seen.started_at),
    }
