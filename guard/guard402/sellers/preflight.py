"""`guard402 preflight`: runs every rule on every option of a live or a saved challenge."""

import hashlib
import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from typing import Any

from guard402.dialects.saved import SavedAnswer, is_submission, read_saved_file, read_submission
from guard402.dialects.specification import departures
from guard402.io.runtime import on_a_thread
from guard402.model import codes, limits
from guard402.model.assets import Asset, AssetTable
from guard402.model.challenge import CHALLENGE_HEADER, Challenge
from guard402.model.errors import InputError
from guard402.model.findings import Finding, FindingStatus
from guard402.model.money import Dollars
from guard402.model.option import Option
from guard402.model.times import iso, utc
from guard402.policy.rules import check_option
from guard402.policy.screening import request_findings
from guard402.policy.settings import Policy, asset_table
from guard402.schemes.registry import SCHEMES
from guard402.sellers.expectations import Expected, check_expectations
from guard402.sellers.inspector import Inspector, StoreSetting
from guard402.sellers.observation import Observation, answer_findings, observe_saved
from guard402.sellers.preflight_request import read_preflight_input
from guard402.sellers.prober import Headers, Target

FORMAT = "guard402-preflight/1"
NOT_PROVED = (
    "A PASS means that this one unpaid answer met the rules. It does not prove that a payment "
    "will settle, that a retry is safe, that the content is right or that the seller is honest."
)

_DEPARTURES_SHOWN = 6


@dataclass(frozen=True, slots=True)
class OptionSummary:
    index: int
    scheme: str
    network: str
    asset: str
    symbol: str | None
    amount: int | None
    price: Decimal | None  # dollars, from our own table
    pay_to: str
    timeout: int | None
    verdict: FindingStatus
    payable: bool  # no rule blocks it

    def to_json(self) -> dict[str, Any]:
        return {
            "index": self.index,
            "scheme": self.scheme,
            "network": self.network,
            "asset": self.asset,
            "symbol": self.symbol,
            "amount": None if self.amount is None else str(self.amount),
            "displayPrice": None if self.price is None else str(self.price),
            "payTo": self.pay_to,
            "maxTimeoutSeconds": self.timeout,
            "verdict": self.verdict,
            "payable": self.payable,
        }


@dataclass(frozen=True, slots=True)
class PreflightResult:
    """What `preflight` found.

    Attributes:
        verdict: "PASS", "FAIL" or "INCONCLUSIVE". Even an advisory finding fails it.
        findings: The result of each rule.
        options: A summary of each option in the challenge.
        transport_would_pay: Whether the rules leave an option to pay. Your policy or a change of
            terms may still stop the payment.
        method: The request's method, or None if a saved answer does not name it.
        url: The request's URL, or None likewise.
        final_url: The URL that answered, after any redirects.
        status: The HTTP status, or None if no answer came.
        x402_version: The challenge's version, or None without a challenge.
        request_sha256: A hash of the request and of what the caller expected.
        challenge_sha256: A hash of the challenge header, if there was one.
        body_sha256: A hash of the answer's body, if all of it came.
        started_at: When the probe began.
        seconds: How long it took.
        requests: How many requests it sent, redirects included.
        bytes_read: How many bytes of the body it read.
    """

    verdict: FindingStatus
    findings: tuple[Finding, ...]
    options: tuple[OptionSummary, ...]
    transport_would_pay: bool
    method: str | None
    url: str | None
    final_url: str | None
    status: int | None
    x402_version: int | None
    request_sha256: str
    challenge_sha256: str | None
    body_sha256: str | None
    started_at: datetime
    seconds: float
    requests: int
    bytes_read: int

    @property
    def evidence_id(self) -> str:
        """A checksum of what was asked, seen and found. It is unsigned, and leaves out times."""
        seen = [self.final_url, self.status, self.challenge_sha256, self.body_sha256]
        return _sha256_of([self.request_sha256, *seen, [f.to_json() for f in self.findings]])

    def to_json(self) -> dict[str, Any]:
        """Returns the JSON object that `guard402 preflight --json` prints."""
        return {
            "version": FORMAT,
            "verdict": self.verdict,
            "transportWouldPay": self.transport_would_pay,
            "method": self.method,
            "url": self.url,
            "finalUrl": self.final_url,
            "status": self.status,
            "x402Version": self.x402_version,
            "findings": [finding.to_json() for finding in self.findings],
            "options": [option.to_json() for option in self.options],
            "requestSha256": self.request_sha256,
            "evidenceId": self.evidence_id,
            "challengeSha256": self.challenge_sha256,
            "bodySha256": self.body_sha256,
            "startedAt": iso(self.started_at),
            "finishedAt": iso(self.started_at.timestamp() + self.seconds),
            "usage": {
                "requests": self.requests,
                "bytesRead": self.bytes_read,
                "durationMs": round(self.seconds * 1000),
            },
            "notProved": NOT_PROVED,
        }


def preflight(
    target: str | os.PathLike[str] | Mapping[str, Any],
    *,
    method: str | None = None,
    body: bytes | str | None = None,
    headers: Headers = None,
    network: str | None = None,
    asset: str | None = None,
    amount: int | str | None = None,
    price: Dollars | None = None,
    pay_to: str | None = None,
    allow_private: bool = False,
    timeout: float = limits.PROBE_SECONDS,
    assets: Iterable[Asset] = (),
    store: StoreSetting = None,
) -> PreflightResult:
    """Tells whether an endpoint is fit to pay, by running every rule on its challenge.

    It sends at most one unpaid request. A seller that is down or faulty gives a verdict, and raises
    nothing. `apreflight` is the same for async code.

    Args:
        target: A URL; or a JSON preflight request or a saved 402, as a mapping or a Path. A string
            is always a URL, so that text from an agent cannot name a file.
        method: GET, HEAD, OPTIONS or POST. The default is GET, or POST if there is a body.
        body: The body of a POST.
        headers: Sent to that origin alone, and never stored.
        network: The network that you expect. One option must meet all that you expect.
        asset: The token that you expect, as an address or a symbol.
        amount: The amount that you expect, in atomic units.
        price: The exact price that you expect, in dollars.
        pay_to: The payee that you expect.
        allow_private: Allows http, any port and private addresses.
        timeout: Seconds for one whole probe, redirects included.
        assets: Tokens to know besides the built-in ones.
        store: Where probes are recorded. None is the default store, and False records nothing.

    Returns:
        The verdict, every finding, and a summary of each option.

    Raises:
        InputError: An argument or the file cannot be used.
    """
    expected = Expected(network=network, asset=asset, amount=amount, price=price, pay_to=pay_to)
    subject: Target | SavedAnswer
    if isinstance(target, str):
        subject = Target.of(target, method, body, headers)
    elif method is not None or body is not None:
        raise InputError("usage", "A method or a body goes with a URL, not with a JSON document.")
    else:
        subject, written = read_target(target)
        expected = Expected(**written.to_json() | expected.to_json())
        if isinstance(subject, Target):
            subject = subject.with_headers(headers)
        elif headers:
            raise InputError("usage", "A header goes with a request, not with a saved answer.")
    with Inspector(allow_private, timeout, assets, store) as inspector:
        if isinstance(subject, SavedAnswer):
            seen = observe_saved(subject, time.time())
        else:
            seen = inspector.inspect(subject).seen
        return judge_preflight(seen, expected, inspector.policy)


apreflight = on_a_thread(preflight)
"""Runs `preflight` on a thread, with the same arguments, result and errors."""


def read_target(
    source: os.PathLike[str] | Mapping[str, Any],
) -> tuple[Target | SavedAnswer, Expected]:
    """Reads a JSON preflight request or a saved 402, with any expectations written in it."""
    document = dict(source) if isinstance(source, Mapping) else read_saved_file(source)
    if "endpoint" not in document and "accepts" in document:
        document = {"body": document}  # a 402's body, saved by itself
    if "endpoint" not in document and is_submission(document):
        return read_submission(document), Expected()
    return read_preflight_input(document)


def verdict_of(statuses: Iterable[FindingStatus]) -> FindingStatus:
    """Returns the worst of `statuses`."""
    present = set(statuses)
    return "FAIL" if "FAIL" in present else "INCONCLUSIVE" if "INCONCLUSIVE" in present else "PASS"


def judge_preflight(
    seen: Observation, expected: Expected, policy: Policy, ignored: tuple[str, ...] = ()
) -> PreflightResult:
    """Runs the rules on an answer, except those whose slugs are in `ignored`."""
    assets, challenge, request = asset_table(policy), seen.challenge, seen.request
    by_option = list(_check_options(seen, assets, ignored))
    findings = [*answer_findings(seen), *_merged([found for _, found in by_option])]
    if challenge and seen.status == 402:
        findings.append(_specification_finding(challenge, seen))
    if challenge and (expectation := check_expectations(challenge, expected, assets)):
        findings.append(expectation)
    options = tuple(_summary(option, found, assets) for option, found in by_option)
    refused = seen.status != 402 or bool(seen.answered and request_findings(policy, seen.answered))
    header = seen.challenge_header
    asked = [request.method, request.url, _sha256(request.body)] if request else None
    return PreflightResult(
        verdict=verdict_of(finding.status for finding in findings),
        findings=tuple(findings),
        options=options,
        transport_would_pay=not refused and any(option.payable for option in options),
        method=request.method if request else None,
        url=request.url if request else None,
        final_url=seen.answered.url if seen.answered else None,
        status=seen.status,
        x402_version=challenge.version if challenge else None,
        request_sha256=_sha256_of([asked, expected.to_json()]),
        challenge_sha256=_sha256(header.encode(errors="replace") if header else None),
        body_sha256=_sha256(seen.raw_body),
        started_at=utc(seen.started_at),
        seconds=seen.seconds,
        requests=seen.requests,
        bytes_read=seen.bytes_read,
    )


def _specification_finding(challenge: Challenge, seen: Observation) -> Finding:
    header = seen.headers.get(CHALLENGE_HEADER.lower())
    found = list(departures(challenge, header, is_live=seen.requests > 0))
    if not found:
        return codes.SPECIFICATION.passed("the challenge keeps to the specification")
    more = len(found) - _DEPARTURES_SHOWN
    message = "; ".join(found[:_DEPARTURES_SHOWN]) + (f"; and {more} more" if more > 0 else "")
    return codes.SPECIFICATION.failed(message)


def _check_options(
    seen: Observation, assets: AssetTable, ignored: tuple[str, ...]
) -> Iterator[tuple[Option, list[Finding]]]:
    if seen.challenge is None:
        return
    for option in seen.challenge.options:
        findings = check_option(seen.challenge, option, assets, seen.answered, SCHEMES)
        yield option, [finding for finding in findings if finding.rule not in ignored]


def _merged(by_option: list[list[Finding]]) -> list[Finding]:
    """Joins the options' findings. One that every option has is listed once, with no option."""
    findings = [finding for found in by_option for finding in found]
    if len(by_option) < 2:
        return findings
    shared = Counter(replace(finding, option=None) for finding in findings)
    general = [finding for finding, count in shared.items() if count == len(by_option)]
    return [*general, *(f for f in findings if replace(f, option=None) not in general)]


def _summary(option: Option, findings: list[Finding], assets: AssetTable) -> OptionSummary:
    asset, amount = assets.find(option.network, option.asset), option.amount
    return OptionSummary(
        index=option.index,
        scheme=option.scheme,
        network=option.network,
        asset=option.asset,
        symbol=asset.symbol if asset else None,
        amount=amount,
        price=assets.dollars(option.network, option.asset, amount or None),
        pay_to=option.pay_to,
        timeout=option.timeout,
        verdict=verdict_of(finding.status for finding in findings),
        payable=not any(finding.blocking for finding in findings),
    )


def _sha256(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _sha256_of(document: Any) -> str:
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
