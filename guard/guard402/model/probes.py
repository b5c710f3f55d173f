"""What the store keeps of an unpaid probe."""

from typing import NamedTuple

from guard402.model.digests import digest
from guard402.model.option import Option
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt


class PaymentTerms(NamedTuple):
    """Who is paid how much. It is stored as a JSON array, so keep the order of the fields."""

    network: str
    asset: str
    pay_to: str
    amount: str

    @classmethod
    def of(cls, option: Option) -> "PaymentTerms":
        fields = (option.network, option.key.asset, option.payee, option.amount)
        return cls(*map(excerpt, fields))


class ProbedTerms(NamedTuple):
    """The terms that one recorded probe saw."""

    at: float
    terms: tuple[PaymentTerms, ...]  # the option that we would pay first; none without a challenge

    def terms_on(self, network: str | None) -> PaymentTerms | None:
        """Returns the terms on `network`, or else the first, so that a new network is a change."""
        on_network = [terms for terms in self.terms if terms.network == network]
        return next(iter(on_network or self.terms), None)


def probed_url(request: RequestFacts) -> str:
    """Returns the URL as probes are stored: with no query and no trailing slash."""
    return request.origin + (request.path.rstrip("/") or "/")


def probe_key(request: RequestFacts) -> str:
    """Identifies a request, since prices vary by request. It is stored, so it must not change."""
    query = "&".join(sorted(filter(None, request.query.split("&"))))
    return digest(request.method, probed_url(request) + (query and f"?{query}"), request.body)
