"""Finds what changed from each quote of an endpoint to the next, for `watch` and `history`.

It applies the same drift rules as a payment does. Each quote is compared with the one before it, so
that a change is reported once. Its price is also compared with an anchor price, which moves only
when a rise is reported, so that many small rises cannot add up unnoticed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from guard402.dialects.challenge import from_capture
from guard402.model import reasons
from guard402.model.challenge import Challenge
from guard402.model.findings import Finding
from guard402.model.money import format_dollars
from guard402.model.networks import network_name
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt
from guard402.policy.drift import baseline as drift
from guard402.policy.drift import judging
from guard402.policy.drift.diff import header_and_body
from guard402.policy.drift.options import diff_options
from guard402.policy.drift.terms import other_changes
from guard402.policy.screening import Quote, Screening, screen
from guard402.policy.settings import HostPolicy, Policy, asset_table, host_policy
from guard402.schemes.registry import SCHEMES
from guard402.sellers.inspector import probe_policy

PRICE_RULES = {reasons.PRICE_RISE.slug, reasons.PRICE_CHANGE.slug}
_PAYEE = {reasons.PAYEE_CHANGE.slug, reasons.NEW_PAYEE.slug}


class TrackedTerms(NamedTuple):
    """What is remembered of an endpoint between quotes.

    Watches store this as JSON under these field names. Never rename a field, and give a new one a
    default.
    """

    capture: dict[str, Any] | None = None  # the last challenge
    price: int | None = None  # micro-dollars, of the last quote that could be paid
    anchor: int | None = None  # the price at the last reported rise, or else the first price
    payees: Sequence[str] = ()  # of that quote's challenge
    failing: Sequence[str] = ()  # the blocking rules, each with its option's key
    told: str = ""  # against a baseline file: the difference that was last alerted


class TrackedChanges(NamedTuple):
    state: TrackedTerms
    changes: list[Finding]  # the gravest first
    screening: Screening


class ChangeTracker:
    """Applies the rules and the drift settings of a policy. It ignores caps and host lists."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._rules = probe_policy(policy.assets)
        self.assets = asset_table(policy)

    def compare(
        self,
        state: TrackedTerms,
        challenge: Challenge,
        request: RequestFacts,
        same_request: bool = True,
    ) -> TrackedChanges:
        """Compares a challenge with `state`, and returns the changes with the next state."""
        screening = screen(challenge, request, self._rules, SCHEMES)
        quote, failing = next(iter(screening.quotes), None), _failing(challenge, screening)
        after = state._replace(capture=challenge.to_capture(), failing=sorted(failing))
        if quote:
            payees = drift.payees_of(challenge)
            anchor = quote.micros if state.anchor is None else state.anchor
            after = after._replace(price=quote.micros, anchor=anchor, payees=payees)
        if state.capture is None:
            return TrackedChanges(after, [], screening)
        host, previous = host_policy(self._policy, request), from_capture(state.capture)
        changes = [finding for name, finding in failing.items() if name not in state.failing]
        changes += _drift(state, challenge, quote, request, host) if quote else []
        changes += list(self._other_options(previous, challenge, host, {f.rule for f in changes}))
        changes += other_changes(previous, challenge, same_request=same_request)
        if any(finding.rule == reasons.PRICE_RISE.slug for finding in changes):
            after = after._replace(anchor=after.price)
        return TrackedChanges(
            after, sorted(changes, key=lambda finding: not finding.blocking), screening
        )

    def _other_options(
        self, before: Challenge, after: Challenge, host: HostPolicy, told: set[str]
    ) -> Iterator[Finding]:
        """Finds changes to the options that we would not pay, since another wallet might."""
        known = {option.payee for option in before.options} | set(host.pay_to or ())
        for option in diff_options(header_and_body(before), header_and_body(after), self.assets):
            place = f"on {excerpt(network_name(option.key.network))}"
            if "amount" in option.changes and not told & PRICE_RULES:
                units = " → ".join(excerpt(amount) for amount in option.changes["amount"])
                yield reasons.PRICE_CHANGE.failed(
                    f"the price {place} moved: {str(option.price) or units}"
                )
            payee = option.changes.get("payTo", (None, None))[1]
            if payee and payee not in known and not (host.rotating_payee or told & _PAYEE):
                yield reasons.NEW_PAYEE.failed(f"the payee {place} is now {excerpt(payee)}")


def note_unreadable(state: TrackedTerms, error: Finding) -> tuple[TrackedTerms, list[Finding]]:
    """Reports, once, that an endpoint's challenge was readable and no longer is."""
    if state.capture is None or error.rule in state.failing:
        return state, []
    return state._replace(failing=[*state.failing, error.rule]), [error]


def _failing(challenge: Challenge, screening: Screening) -> dict[str, Finding]:
    # An option that we merely cannot judge is no fault, unless it leaves nothing to pay.
    faults = (f for f in screening.skipped if f.status == "FAIL" or not screening.quotes)
    return {_stored_name(challenge, fault): fault for fault in faults}


def _stored_name(challenge: Challenge, fault: Finding) -> str:
    # Watches store this text. If it changed, each known fault would be alerted again.
    if fault.option is None:
        return f"{fault.rule} "
    key = challenge.options[fault.option].key
    return f"{fault.rule} ({key.scheme!r}, {key.network!r}, {key.asset!r}, {key.method!r})"


def _drift(
    state: TrackedTerms, challenge: Challenge, quote: Quote, request: RequestFacts, host: HostPolicy
) -> list[Finding]:
    if state.price is None or state.anchor is None:
        return []
    if quote.option.payee not in (host.pay_to or ()):
        # Drift trusts screening to enforce `pay_to`, but our screening uses no host settings.
        host = host.model_copy(update={"pay_to": None})
    baseline = drift.Baseline(tuple(state.payees), state.anchor, request.body_size)
    ask = drift.ask_of(request, challenge, quote)

    def against(price: int) -> list[Finding]:
        return judging.judge(drift.Precedent(baseline, price), ask, host)

    findings = against(state.price)
    if quote.micros > state.price:
        rise = [f for f in against(state.anchor) if f.rule == reasons.PRICE_RISE.slug]
        step, *findings = findings
        if rise and state.anchor < state.price:
            last = f", by way of {format_dollars(state.price)}"
            rise = [replace(rise[0], message=rise[0].message + last)]
        findings[:0] = rise or [reasons.PRICE_CHANGE.failed(step.message)]
    if not any(finding.rule in _PAYEE for finding in findings):
        findings += judging.unsigned_payees(baseline, challenge, ask, host)
    return findings
