"""Payments that wait for a person, and what that person's answer does."""

import secrets
from dataclasses import dataclass, replace

from guard402.model import reasons
from guard402.model.addresses import as_written
from guard402.model.digests import digest
from guard402.model.findings import Finding
from guard402.model.money import cap_micros, dollars, format_price, to_decimal
from guard402.model.request import RequestFacts
from guard402.policy.agents import StoredAgent, agent_setting
from guard402.policy.screening import Quote
from guard402.policy.settings import Policy, as_set
from guard402.purchase import baselines
from guard402.purchase.baselines import Comparison
from guard402.purchase.decision import Decision, decide
from guard402.purchase.held_terms import rules_of
from guard402.purchase.ledger import Hold, Ledger
from guard402.purchase.ports import Attribution


def over_the_line(quote: Quote, policy: Policy, agent: StoredAgent | None) -> list[Finding]:
    """The finding that holds a quote which is over an `approve_above`."""
    line, setting = policy.approve_above, as_set(policy, "policy.approve_above")
    own = agent.limits.approve_above if agent else None
    if agent and own is not None and (line is None or own < line):
        line, setting = own, agent_setting(agent.name, "approve_above")
    if line is None or quote.micros <= cap_micros(line):
        return []
    price = format_price(to_decimal(quote.micros), quote.option.is_metered)
    message = f"{price} needs approval, being over {dollars(line)}"
    return [reasons.APPROVE_ABOVE.failed(message, f"Approve the payment, or raise {setting}.")]


def approval_terms(request: RequestFacts, quote: Quote) -> str:
    """One request, and one way, price and payee for it. A hold is bound to its agent too."""
    return _terms_of(request.fingerprint, quote)


def _terms_of(fingerprint: str, quote: Quote) -> str:
    return digest(fingerprint, tuple(quote.option.key), quote.amount, quote.option.payee)


@dataclass(frozen=True, slots=True)
class RequestHolds:
    """The holds that bear on one request, now that its seller asks for `quote`."""

    request: RequestFacts
    quote: Quote
    stored: list[Hold]

    @classmethod
    def read(cls, ledger: Ledger, request: RequestFacts, quote: Quote) -> "RequestHolds":
        stored = ledger.holds.of_request(request, quote.micros, quote.option.payee)
        return cls(request, quote, stored)

    @property
    def on_these_terms(self) -> Hold | None:
        if not self.stored:
            return None
        terms = [self._terms(fingerprint) for fingerprint in self.request.fingerprints]
        found = [hold for hold in self.stored if hold.terms in terms]
        return max(found, key=lambda hold: (hold.denied, hold.approved), default=None)

    def denial(self) -> list[Finding]:
        hold = self.on_these_terms
        if hold is None or not hold.denied:
            return []
        fix = f"A denial stands for a day. To take it back: guard402 approve {hold.id}"
        return [reasons.DENIED.failed(f"these terms were denied, as {hold.id}", fix)]

    def place(
        self,
        ledger: Ledger,
        held: list[Finding],
        past: Comparison,
        attribution: Attribution,
        counted: set[str],
    ) -> Hold:
        """The same terms keep the same id, so that a retry loop does not bury the approver.

        `counted` has the ids of the holds that this call has met already.
        """
        old = self.on_these_terms
        if old and (old.approved or old.id in counted):
            return old
        hold_id = old.id if old else f"d_{secrets.token_hex(5)}"
        hold = Hold(
            id=hold_id,
            terms=self._terms(self.request.fingerprint),
            created_at=old.created_at if old else ledger.now,
            origin=self.request.origin,
            fingerprint=past.priced_as,
            body_size=self.request.body_size,
            payee=self.quote.option.payee,
            micros=self.quote.micros,
            subject=past.subject,
            request=self.request.fingerprint,
            agent=self.request.agent or "",
            met_at=ledger.now,
            decision=attribution.named_in(self._decision(hold_id, held, past), self.request),
            times_met=old.times_met + 1 if old else 1,
            account=self.request.account,
        )
        if old:
            ledger.holds.meet_again(hold)
        else:
            ledger.holds.add(hold)
        return hold

    def remove_outdated(self, ledger: Ledger, current: Hold | None, approval_wait: float) -> None:
        """Removes those that no call would meet any more, unless a call may be waiting on them."""
        for hold in self.stored:
            is_awaited = approval_wait and ledger.now - hold.met_at < approval_wait
            is_current = current is not None and hold.id == current.id
            if hold.is_waiting and self._outdates(hold) and not (is_awaited or is_current):
                ledger.holds.remove_if_waiting(hold.id)

    def _outdates(self, hold: Hold) -> bool:
        """A seller may quote each account its own terms, and each agent has its own line."""
        if hold.agent == self.request.agent:
            return True
        is_same_line = hold.agent == (self.request.agent or "") or not _is_one_time(hold)
        return hold.account == self.request.account and is_same_line

    def _terms(self, fingerprint: str) -> str:
        terms, agent = _terms_of(fingerprint, self.quote), self.request.agent
        return terms if agent is None else digest("agent", agent, terms)

    def _decision(self, hold_id: str, held: list[Finding], past: Comparison) -> Decision:
        return replace(
            decide("hold", self.request.endpoint, held, self.quote),
            id=hold_id,
            old_usd=None if past.old_micros is None else to_decimal(past.old_micros),
            old_pay_to=tuple(map(as_written, past.old_payees)),
        )


def approve(ledger: Ledger, hold: Hold, *, for_later: bool) -> None:
    """Makes the held terms the baseline. `for_later` leaves a pass for one large payment."""
    ledger.holds.require_unchanged(hold)
    baselines.accept(ledger, hold)
    if for_later and _is_one_time(hold):
        ledger.holds.answer(hold.id, approved=True)
    else:
        ledger.holds.remove(hold.id)


def approve_for_this_call(ledger: Ledger, hold: Hold) -> None:
    """The approver's yes. It does not overrule a person who said no meanwhile."""
    current = ledger.holds.with_id(hold.id)
    if current is None:
        baselines.accept(ledger, hold)
    elif not current.denied:
        approve(ledger, current, for_later=False)


def deny(ledger: Ledger, hold: Hold) -> None:
    ledger.holds.require_unchanged(hold)
    ledger.holds.answer(hold.id, approved=False)


def is_worth_waiting_for(ledger: Ledger, hold: Hold) -> bool:
    current = ledger.holds.with_id(hold.id)
    is_frozen = ledger.controls.frozen() or (hold.agent and ledger.agents.get(hold.agent).frozen)
    return current is not None and current.is_waiting and not is_frozen


def _is_one_time(hold: Hold) -> bool:
    return reasons.APPROVE_ABOVE.slug in rules_of(hold)
