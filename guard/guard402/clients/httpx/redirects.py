"""One request makes one payment, though httpx may turn it into several by following redirects.

A transport sees each hop alone. It can link them only because httpx copies a request's extensions
to its redirect.
"""

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

from guard402.clients.httpx.delivery import Delivery
from guard402.model import reasons
from guard402.model.findings import Finding
from guard402.model.text import excerpt
from guard402.purchase.attempt import Attempt

if TYPE_CHECKING:
    from httpx import Request

_PAID_REDIRECT = "guard402.paid_redirect"  # a key of a request's extensions


@dataclass(slots=True)
class PaidRedirect:
    """A payment that was answered with a redirect."""

    first_request: "weakref.ref[Request]"
    attempt: Attempt
    delivery: Delivery  # of the latest hop that was no error
    denied: int | None = None  # the target's status, if an auth flow may now repeat the request

    def leads_to(self, request: "Request") -> bool:
        """Whether the answer to this request decides the delivery. Once content came, none does."""
        return self.first_request() is not request and not self.delivery.gave_content

    def second_payment(self, request: "Request") -> Finding:
        """Why this request may not pay too."""
        if self.denied:
            return reasons.PAID_REDIRECT.failed(
                f"its paid answer redirected to a URL that answered {self.denied}",
                "Check the credentials for that URL. Then make the request anew: while its "
                "purchase is open, that resends the same payment. After that, it pays again.",
            )
        # A query may hold a key, so no message repeats one.
        url = excerpt(request.url.copy_with(userinfo=b"", query=None, fragment=None), 500)
        query = ", with the same query," if request.url.query else ""
        return reasons.PAID_REDIRECT.failed(
            "a paid answer redirected to this paywall",
            f"Ask for {url}{query} instead. That is another purchase, and pays again.",
        )


def note_redirect(request: "Request", attempt: Attempt, delivery: Delivery) -> None:
    request.extensions[_PAID_REDIRECT] = PaidRedirect(weakref.ref(request), attempt, delivery)


def paid_redirect_to(request: "Request") -> PaidRedirect | None:
    """The paid redirect that this request follows from, if any."""
    paid: PaidRedirect | None = request.extensions.get(_PAID_REDIRECT)
    if paid and paid.first_request() is request and not paid.denied:
        del request.extensions[_PAID_REDIRECT]  # The same request, sent again, is a new call.
        return None
    return paid
