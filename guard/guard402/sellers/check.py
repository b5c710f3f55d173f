"""`guard402 check`: says whether to pay, skip or recheck an endpoint, from one unpaid request."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from guard402.io.runtime import on_a_thread
from guard402.model import codes, limits, reasons
from guard402.model.assets import Asset
from guard402.model.codes import CheckVerdict, Code
from guard402.model.findings import Finding
from guard402.model.money import Dollars, format_dollars, to_decimal
from guard402.model.probes import ProbedTerms
from guard402.model.times import iso, utc
from guard402.policy.budgets import host_budget, overall_budgets
from guard402.policy.screening import request_findings, screen
from guard402.policy.settings import Policy
from guard402.schemes.registry import SCHEMES
from guard402.sellers.approved_terms import ApprovedTerms
from guard402.sellers.check_ruling import Ruling, rule_on
from guard402.sellers.expectations import Expected
from guard402.sellers.inspector import Inspection, Inspector, StoreSetting
from guard402.sellers.observation import Observation
from guard402.sellers.prober import Headers, Target
from guard402.sellers.quality import quality_of
from guard402.sellers.stability import Stability, payee_changed, summarise

Confidence = Literal["high", "medium", "low"]


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What `check` found.

    Attributes:
        verdict: "pay", "skip" or "recheck".
        reason_code: The stable code of the reason. `guard402 rules` explains each.
        message: The reason in words.
        fix: What to do next. It may be empty.
        confidence: "high", "medium" or "low".
        payment: The terms to pay, or None unless the verdict is "pay".
        quoted_price: The price in dollars of the option that was judged, or None if none was.
        network: That option's network, as a CAIP-2 id.
        asset: That option's token address.
        pay_to: That option's payee.
        expected: The price, payee and network that the caller claimed.
        findings: What the rules found wrong.
        quality: A code for how well formed the answer is. It never changes the verdict.
        history: How long these terms have held, or None without a store.
        pay_to_changed: Whether the payee differs from the last probe's, or None if unknown.
        free_trial_remaining: The free calls left, if the seller gave a free trial and says.
        method: The method of the probe.
        url: The URL of the probe.
        status: The HTTP status, or None if no answer came.
        probed_at: When the probe began.
        policy_refusal: Why `policy` would refuse a seller whose verdict is "pay", or None.
    """

    verdict: CheckVerdict
    reason_code: str
    message: str
    fix: str
    confidence: Confidence
    payment: ApprovedTerms | None
    quoted_price: Decimal | None
    network: str | None
    asset: str | None
    pay_to: str | None
    expected: Expected
    findings: tuple[Finding, ...]
    quality: str
    history: Stability | None
    pay_to_changed: bool | None
    free_trial_remaining: int | None
    method: str
    url: str
    status: int | None
    probed_at: datetime
    policy_refusal: Finding | None = None

    @property
    def payment_terms_sha256(self) -> str | None:
        """The hash of the network, asset, amount and payee in `payment`, or None without one."""
        return self.payment.sha256 if self.payment else None

    def to_json(self) -> dict[str, Any]:
        """Returns the JSON object that `guard402 check --json` prints."""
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
            "policy_refusal": self.policy_refusal and self.policy_refusal.to_json(),
            "probe": {
                "method": self.method,
                "url": self.url,
                "http_status": self.status,
                "probed_at": iso(self.probed_at),
                "cached": False,
            },
        }


def check(
    url: str,
    *,
    claimed_price: Dollars | None = None,
    pay_to: str | None = None,
    network: str | None = None,
    method: str | None = None,
    body: bytes | str | None = None,
    headers: Headers = None,
    allow_private: bool = False,
    timeout: float = limits.PROBE_SECONDS,
    policy: Policy | None = None,
    assets: Iterable[Asset] = (),
    store: StoreSetting = None,
) -> CheckResult:
    """Compares the option that guard402 would pay with what a listing or a person claimed.

    It sends one unpaid request. A seller that is down or faulty gives a verdict, and raises
    nothing. `acheck` is the same for async code.

    Args:
        url: The endpoint.
        claimed_price: The price that you were told, in dollars.
        pay_to: The payee that you expect.
        network: The network that you expect, as a name or a CAIP-2 id.
        method: GET, HEAD, OPTIONS or POST. The default is GET, or POST if there is a body.
        body: The body of a POST.
        headers: Sent to that origin alone, and never stored.
        allow_private: Allows http, any port and private addresses.
        timeout: Seconds for one whole probe, redirects included.
        policy: Your own. It changes no verdict, and `policy_refusal` says if it would refuse.
        assets: Tokens to know besides the built-in ones.
        store: Where probes are recorded. None is the default store, and False records nothing.

    Returns:
        The verdict with its reason and, if the verdict is "pay", the terms to pay.

    Raises:
        InputError: An argument cannot be used.
    """
    expected = Expected(price=claimed_price, pay_to=pay_to, network=network)
    target = Target.of(url, method, body, headers)
    with Inspector(allow_private, timeout, assets, store) as inspector:
        return judge_check(inspector.inspect(target), expected, policy)


acheck = on_a_thread(check)
"""Runs `check` on a thread, with the same arguments, result and errors."""


def judge_check(inspection: Inspection, expected: Expected, policy: Policy | None) -> CheckResult:
    seen, screening, probes = inspection
    result = _result(seen, rule_on(seen, screening, expected), expected, probes)
    if policy and result.verdict == "pay":
        return replace(result, policy_refusal=next(_refusals(policy, seen), None))
    return result


def _refusals(policy: Policy, seen: Observation) -> Iterator[Finding]:
    """What stops this payment whoever makes it, and however little has been spent."""
    if seen.challenge is None or seen.answered is None:
        return
    found = request_findings(policy, seen.answered)
    yield from (finding for finding in found if finding.rule != reasons.NO_AGENT.slug)
    screening = screen(seen.challenge, seen.answered, policy, SCHEMES)
    if not screening.quotes:
        yield from screening.skipped
        return
    quote, own_cap = screening.quotes[0], screening.host.per_day
    budgets = overall_budgets(policy, quote.asset.testnet)
    for budget in budgets + host_budget(policy, own_cap, seen.answered.host, quote.asset.testnet):
        if quote.micros > budget.micros:
            price, whole = format_dollars(quote.micros), format_dollars(budget.micros)
            message = f"{price} is more than the whole budget of {whole}"
            yield reasons.BUDGET.failed(message, f"Raise {budget.setting}.")


def _result(
    seen: Observation, ruling: Ruling, expected: Expected, probes: Sequence[ProbedTerms] | None
) -> CheckResult:
    code, quote = ruling.code, ruling.quote
    option = quote.option if quote else None
    history = summarise(probes, option.network if option else None) if probes else None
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
        pay_to_changed=payee_changed(probes, option) if probes and option else None,
        free_trial_remaining=int(remaining) if countable else None,
        method=seen.request.method if seen.request else "",
        url=seen.request.url if seen.request else "",
        status=seen.status,
        probed_at=utc(seen.started_at),
    )


def _confidence(code: Code, expected: Expected, history: Stability | None) -> Confidence:
    if code.verdict == "recheck":
        return "low"
    if code.verdict == "skip":
        return "medium" if code in (codes.NO_PAYWALL, codes.BAD_CHALLENGE) else "high"
    return "medium" if expected.price is None or (history and history.drift) else "high"
