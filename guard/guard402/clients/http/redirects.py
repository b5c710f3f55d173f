"""One request makes one payment, though its client may follow redirects with several more.

An adapter sees each hop alone. It links them by notes, which all hops of one call share.
"""

import weakref
from collections.abc import MutableMapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from guard402.clients.http.delivery import Delivery, Unfollowed
from guard402.model import reasons
from guard402.model.findings import Finding
from guard402.model.request import DEFAULT_PORTS
from guard402.model.text import excerpt
from guard402.purchase.attempt import Attempt

Notes = MutableMapping[str, Any]

_PAID_REDIRECT = "guard402.paid_redirect"  # a key of the notes


@dataclass(slots=True)
class PaidRedirect:
    """A payment that was answered with a redirect."""

    first_request: "weakref.ref[Any]"
    attempt: Attempt
    delivery: Delivery  # of the latest hop that was no error
    denied: int | None = None  # the target's status, if an auth flow may now repeat the request

    def leads_to(self, request: Any) -> bool:
        """Whether the answer to this request decides the delivery. Once content came, none does."""
        return self.first_request() is not request and not self.delivery.gave_content

    def second_payment(self, request: Any) -> Finding:
        """Why this request may not pay too."""
        if self.denied:
            return reasons.PAID_REDIRECT.failed(
                f"its paid answer redirected to a URL that answered {self.denied}",
                "Check the credentials for that URL. Then make the request anew: while its "
                "purchase is open, that resends the same payment. After that, it pays again.",
            )
        return paywall_after_payment(request)


def paywall_after_payment(request: Any) -> Finding:
    # A query may hold a key, so no message repeats one.
    parts = urlsplit(str(request.url))
    url = excerpt(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}", 500)
    query = ", with the same query," if parts.query else ""
    return reasons.PAID_REDIRECT.failed(
        "a paid answer redirected to this paywall",
        f"Ask for {url}{query} instead. That is another purchase, and pays again.",
    )


def note_redirect(notes: Notes, request: Any, attempt: Attempt, delivery: Delivery) -> None:
    notes[_PAID_REDIRECT] = PaidRedirect(weakref.ref(request), attempt, delivery)


def paid_redirect_to(notes: Notes, request: Any) -> PaidRedirect | None:
    """The paid redirect that this request follows from, if any."""
    paid: PaidRedirect | None = notes.get(_PAID_REDIRECT)
    if paid and paid.first_request() is request and not paid.denied:
        del notes[_PAID_REDIRECT]  # The same request, sent again, is a new call.
        return None
    return paid


def if_unfollowed(request: Any, status: int, location: str | None) -> Unfollowed:
    """A 307 or a 308 within the origin holds no content. It only says to ask again."""
    if location is None or status not in (301, 302, 303, 307, 308):
        return None
    url = str(request.url)
    try:
        asks_again = status in (307, 308) and _origin(url) == _origin(urljoin(url, location))
    except ValueError:  # The client will raise its own error for this location.
        return "delivered"
    return "failed" if asks_again else "delivered"


def _origin(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or DEFAULT_PORTS.get(parts.scheme)
