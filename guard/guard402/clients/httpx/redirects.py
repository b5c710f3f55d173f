"""One request makes one payment, though httpx may turn it into several by following redirects.

A transport sees each hop alone. It can link them only because httpx copies a request's extensions
to its redirect.
"""

import weakref
from dataclasses import dataclass
from typing import Any

from guard402.model import reasons
from guard402.model.findings import Finding
from guard402.purchase.payment import Purchase

_PAID_HOP = "guard402.paid_hop"
_AUTH_STATUSES = (401, 403)


@dataclass(slots=True)
class _PaidHop:
    request: "weakref.ref[Any]"
    purchase: Purchase
    denied: int | None = None  # the target's status, if an auth flow may now repeat `request`


def note_payment(request: Any, response: Any, purchase: Purchase) -> None:
    if 300 <= response.status_code < 400:
        request.extensions[_PAID_HOP] = _PaidHop(weakref.ref(request), purchase)


def note_answer(request: Any, response: Any) -> None:
    if response.status_code in _AUTH_STATUSES and _PAID_HOP in request.extensions:
        request.extensions[_PAID_HOP].denied = response.status_code


def second_payment(request: Any) -> tuple[Finding, Purchase] | None:
    """Why paying for this request would be the caller's second payment, and the first."""
    hop: _PaidHop | None = request.extensions.get(_PAID_HOP)
    if hop is None:
        return None
    if hop.denied:
        finding = reasons.PAID_REDIRECT.failed(
            f"its paid answer redirected to a URL that answered {hop.denied}",
            "Check the credentials for that URL. To pay again, make a new request.",
        )
        return finding, hop.purchase
    if hop.request() is request:
        return None  # The very same request sent again is a new call, not a hop of the old one.
    return reasons.PAID_REDIRECT.failed("a paid answer redirected to this paywall"), hop.purchase
