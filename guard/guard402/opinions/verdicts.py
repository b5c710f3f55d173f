"""Turns a service's answer into an opinion on the option that we would sign. It does no I/O."""

import re
from dataclasses import dataclass
from typing import Literal

from guard402.model.challenge import Challenge
from guard402.model.encoding import object_at
from guard402.model.option import Option
from guard402.model.text import excerpt, quoted
from guard402.opinions.services.agent_answers import AgentCheck
from guard402.opinions.services.answers import parse_time
from guard402.opinions.services.quote_diff import QuoteDiffAnswer
from guard402.opinions.services.readiness import ReadinessAnswer, ReadinessFinding
from guard402.sellers.approved_terms import terms_sha256

OPINION_SECONDS = 300  # 402xAgent reuses a probe for this long. The others state no lifetime.

# The readiness codes are unpublished, so we recognise the advisory ones by the words in them.
_ADVISORY = re.compile(r"(?i)resource|description|header.?size")
_BAZAAR = re.compile(r"(?i)bazaar")

Stance = Literal["yes", "note", "no", "undecided"]


@dataclass(frozen=True, slots=True)
class Opinion:
    """A service's view of a purchase.

    The stance "note" allows the purchase but alerts the user. `message` is a clause, not a
    sentence.
    """

    stance: Stance
    message: str
    expires_at: float = 0
    fix: str = ""


def of_check(check: AgentCheck, option: Option, now: float) -> Opinion:
    receipt = f", receipt {excerpt(check.receipt_id, 40)}" if check.receipt_id else ""
    said = f"{check.service} says {excerpt(check.verdict, 20)}: {excerpt(check.reason)}{receipt}"
    expiry = now + OPINION_SECONDS
    if check.verdict == "skip":
        # Status 400 means that the service would not probe this address, so it has no opinion.
        return Opinion("no" if check.status == 200 else "undecided", said, expiry)
    if check.verdict != "pay":
        known = check.verdict == "recheck"
        return Opinion("undecided", said if known else _unread(check.service), expiry)
    if check.payment_terms_sha256 != terms_sha256(option):
        message = f"{check.service} says pay, but not for the terms that we would sign{receipt}"
        return Opinion("undecided", message, expiry)
    if check.deadline is not None:
        # While the service reuses its probe, asking again would only buy the same answer.
        probed = parse_time(object_at(check.raw, "probe").get("probed_at"))
        reused_until = probed.timestamp() + OPINION_SECONDS if probed else 0
        expiry = min(expiry, max(check.deadline.timestamp(), reused_until))
    return Opinion("yes", said, expiry)


def of_readiness(
    answer: ReadinessAnswer, challenge: Challenge, option: Option, now: float
) -> Opinion:
    name, expiry = answer.service, now + OPINION_SECONDS
    problems = [finding for finding in answer.findings if finding.status != "PASS"]
    if answer.verdict not in ("PASS", "FAIL", "INCONCLUSIVE"):
        return Opinion("undecided", _unread(name), expiry)
    if not problems:
        passed = answer.verdict == "PASS"
        return Opinion("yes" if passed else "undecided", f"{name} says {answer.verdict}", expiry)
    serious = [f for f in problems if f.option in (None, option.index) and not _advisory(f, option)]
    # Among several options, a finding that names none may be about another.
    alone = len(challenge.options) == 1
    ours = [f for f in serious if f.status == "FAIL" and (alone or f.option is not None)]
    if ours:
        return Opinion("no", f"{name} fails this option on {_codes(ours)}", expiry)
    if serious:
        return Opinion("undecided", f"{name} leaves open {_codes(serious)}", expiry)
    message = f"{name} reports {_codes(problems)}: advisory, or about another option"
    return Opinion("note", message, expiry)


def of_diff(answer: QuoteDiffAnswer, our_counts: dict[str, int], now: float) -> Opinion:
    """Compares the service's counts of changes with ours. This service never refuses a purchase."""
    expiry = now + OPINION_SECONDS
    if answer.counts is None:
        return Opinion("undecided", _unread(answer.service), expiry)
    agrees = answer.counts == our_counts
    verb = "confirms what moved" if agrees else "grades the change otherwise than we do"
    message = f"{answer.service} {verb}: {excerpt(answer.verdict, 150)}"
    return Opinion("note" if agrees else "undecided", message, expiry)


def _advisory(finding: ReadinessFinding, option: Option) -> bool:
    if _BAZAAR.search(finding.code):
        return option.flow != "upfront"
    return bool(_ADVISORY.search(finding.code))


def _codes(findings: list[ReadinessFinding]) -> str:
    return quoted(", ".join(dict.fromkeys(f.code or "a finding with no code" for f in findings)))


def _unread(service: str) -> str:
    return f"{service} gave no verdict that guard402 can read"
