"""Pay, skip or recheck: one observation against what the caller was told."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from guard402.model import codes
from guard402.model.codes import CheckVerdict, Code
from guard402.model.findings import Finding
from guard402.model.money import cap_micros, format_dollars, is_cheaper, is_dearer, to_decimal
from guard402.model.networks import network_name
from guard402.model.option import Option
from guard402.model.text import excerpt
from guard402.model.times import iso, utc
from guard402.policy.rules import asset, network
from guard402.policy.screening import Quote, Screening
from guard402.sellers.checks.approved_terms import ApprovedTerms
from guard402.sellers.expectations import Expected
from guard402.sellers.observation import Observation
from guard402.sellers.preflights.result import answer_findings
from guard402.sellers.quality import quality_of
from guard402.sellers.stability import HistorySummary, Sighting, payee_changed, summarise

Confidence = Literal["high", "medium", "low"]

_UNKNOWN = {network.RULE.slug: codes.NETWORK_UNSUPPORTED, asset.RULE.slug: codes.ASSET_NOT_USDC}


class Ruling(NamedTuple):
    code: Code
    message: str
    fix: str = ""
    quote: Quote | None = None  # the option that the ruling is about
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, slots=True)
class CheckResult:
    verdict: CheckVerdict
    reason_code: str
    message: str
    fix: str
    confidence: Confidence
    payment: ApprovedTerms | None  # only when the verdict is pay
    quoted_price: Decimal | None
    network: str | None
    asset: str | None
    pay_to: str | None
    expected: Expected
    findings: tuple[Finding, ...]
    quality: str
    history: HistorySummary | None  # None without a store
    pay_to_changed: bool | None
    free_trial_remaining: int | None
    method: str
    url: str
    status: int | None
    probed_at: datetime

    @property
    def payment_terms_sha256(self) -> str | None:
        return self.payment.sha256 if self.payment else None

    def to_json(self) -> dict[str, Any]:
        expected = self.expected.to_json()
        return {
            "verdict": self.verdict,
            "reason": self.reason_code,
            "reason_code": self.reason_code,
            "message": self.message,
            "fix": self.fix,
            "confidence": self.confidence,
            "quoted_price_usd": None if self.quoted_price is None else str(self.quoted_price),
            "claimed_price_usd": expected.get("price"),
            "network": self.network,
            "asset": self.asset,
            "pay_to": self.pay_to,
            "expected_network": expected.get("network"),
            "expected_pay_to": expected.get("pay_to"),
            "expected_source": "request" if expected else None,
            "payment": self.payment.to_json() if self.payment else None,
            "payment_terms_sha256": self.payment_terms_sha256,
            "pay_to_changed": self.pay_to_changed,
            "free_trial_remaining": self.free_trial_remaining,
            "quality": {"code": self.quality},
            "history": self.history.to_json() if self.history else None,
            "findings": [finding.to_json() for finding in self.findings],
            "probe": {
                "method": self.method,
                "url": self.url,
                "http_status": self.status,
                "probed_at": iso(self.probed_at),
                "cached": False,
            },
        }


def rule_on(seen: Observation, screening: Screening | None, expected: Expected) -> Ruling:
    """The first test that fails decides. Network and payee must be met by the option paid."""
    if seen.challenge is None or screening is None:
        why = seen.absence()
        code = codes.CODES.get(why.rule, codes.BAD_CHALLENGE)
        return Ruling(code, why.message, why.fix, findings=(why,))
    options = [o for o in seen.challenge.options if o.scheme and o.network]
    if not options:
        return _blocked(screening.skipped)
    on_network = [o for o in options if expected.network in (None, o.network)]
    wanted = {o.index for o in on_network if expected.pay_to in (None, o.payee)}
    chosen = next((quote for quote in screening.quotes if quote.option.index in wanted), None)
    if chosen:
        return _priced(chosen, expected, (*answer_findings(seen), *chosen.advisories))
    if wanted:
        return _blocked([finding for finding in screening.skipped if finding.option in wanted])
    return _mismatch(screening.quotes, options, on_network, expected)


def _mismatch(
    quotes: Sequence[Quote], options: list[Option], on_network: list[Option], expected: Expected
) -> Ruling:
    near = [quote for quote in quotes if quote.option in on_network] or quotes
    nearest = near[0] if near else None
    if near and all(_priced(quote, expected).code is codes.PRICE_MISMATCH for quote in near):
        return _priced(near[0], expected)
    if not on_network:
        offered = excerpt(", ".join(dict.fromkeys(network_name(o.network) for o in options)), 200)
        message = f"the seller takes {offered}, not {network_name(expected.network or '')}"
        return Ruling(codes.NETWORK_MISMATCH, message, quote=nearest)
    payees = excerpt(", ".join(dict.fromkeys(option.pay_to for option in on_network)), 200)
    message = f"the payee is {payees}, not {expected.pay_to}"
    return Ruling(codes.PAY_TO_MISMATCH, message, quote=nearest)


def _blocked(findings: Sequence[Finding]) -> Ruling:
    nearest = findings[0]
    code = _UNKNOWN.get(nearest.rule, codes.BAD_CHALLENGE)
    return Ruling(code, nearest.message, nearest.fix, findings=tuple(findings))


def _priced(quote: Quote, expected: Expected, findings: tuple[Finding, ...] = ()) -> Ruling:
    code, message = codes.PRICE_OK, f"the price is {format_dollars(quote.micros)}"
    if expected.price is not None:
        claimed = cap_micros(expected.price)
        if is_dearer(quote.micros, claimed):
            code = codes.PRICE_MISMATCH
        elif is_cheaper(quote.micros, claimed):
            code = codes.PRICE_BELOW
        message += f", and the claim was {format_dollars(claimed)}"
    return Ruling(code, message, quote=quote, findings=findings)


def check_result(
    seen: Observation, ruling: Ruling, expected: Expected, sightings: Sequence[Sighting] | None
) -> CheckResult:
    code, quote = ruling.code, ruling.quote
    option = quote.option if quote else None
    history = summarise(sightings, option.network if option else None) if sightings else None
    remaining = seen.headers.get("x-free-trial-remaining", "").strip()
    countable = code is codes.FREE_TRIAL and remaining.isdecimal() and len(remaining) < 10
    return CheckResult(
        verdict=code.verdict,
        reason_code=code.slug,
        message=ruling.message,
        fix=ruling.fix or code.fix,
        confidence=_confidence(code, expected, history),
        payment=ApprovedTerms.of(quote, seen.started_at)
        if quote and code.verdict == "pay"
        else None,
        quoted_price=to_decimal(quote.micros) if quote else None,
        network=option.network if option else None,
        asset=option.asset if option else None,
        pay_to=option.pay_to if option else None,
        expected=expected,
        findings=ruling.findings,
        quality=quality_of(seen),
        history=history,
        pay_to_changed=payee_changed(sightings, option) if sightings and option else None,
        free_trial_remaining=int(remaining) if countable else None,
        method=seen.request.method if seen.request else "",
        url=seen.request.url if seen.request else "",
        status=seen.status,
        probed_at=utc(seen.started_at),
    )


def _confidence(code: Code, expected: Expected, history: HistorySummary | None) -> Confidence:
    if code.verdict == "recheck":
        return "low"
    if code.verdict == "skip":
        return "medium" if code in (codes.NO_PAYWALL, codes.BAD_CHALLENGE) else "high"
    return "medium" if expected.price is None or (history and history.drift) else "high"
