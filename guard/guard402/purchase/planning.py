"""Decides, in one ledger transaction, what to do about a screened challenge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from guard402.model import limits, reasons
from guard402.model.challenge import Challenge
from guard402.model.findings import Finding
from guard402.model.networks import network_name
from guard402.model.request import RequestFacts
from guard402.policy import agents
from guard402.policy.agents import StoredAgent, agent_command
from guard402.policy.screening import Quote
from guard402.policy.settings import asset_table
from guard402.purchase import baselines, holds, pay_once
from guard402.purchase.allowances import Allowances, Cover, Look
from guard402.purchase.baselines import Comparison
from guard402.purchase.checks import checked
from guard402.purchase.holds import RequestHolds
from guard402.purchase.ledger import Hold, Lease, Ledger
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Attribution, PaymentWriter, Ports
from guard402.purchase.spending import BudgetCheck, Spending


@dataclass(slots=True)
class Plan:
    """Refuse if there are `stops`; else resend, or sign `quote` once any `hold` is approved."""

    now: float
    agent: StoredAgent | None = None
    earlier: Purchase | None = None  # the purchase that this call took over
    resend: bool = False
    quote: Quote | None = None
    look: Look | None = None  # If this is set, the plan is unfinished until the chain is read.
    cover: Cover | None = None  # of the allowance that `quote` draws on, if it does
    lacking: list[Finding] = field(default_factory=list)  # why better quotes were skipped
    comparison: Comparison | None = None
    stops: list[Finding] = field(default_factory=list)
    budgets: BudgetCheck = field(default_factory=BudgetCheck)
    held: list[Finding] = field(default_factory=list)
    holds: RequestHolds | None = None
    hold: Hold | None = None
    is_repeat: bool = False  # whether the endpoint's latest quote on record is this one
    postponed: Any = ()  # changes that the payment's commit is to make too

    @property
    def waiting(self) -> Hold | None:
        """The hold, unless someone approved it beforehand."""
        return None if self.hold is None or self.hold.approved else self.hold

    @property
    def notes(self) -> list[Finding]:
        """The drift and the advisories."""
        drift = self.comparison.findings if self.comparison else []
        return [*drift, *(self.quote.advisories if self.quote else ())]


class Planner:
    def __init__(
        self,
        ports: Ports,
        request: RequestFacts,
        challenge: Challenge,
        dialect: PaymentWriter,
        attribution: Attribution,
    ) -> None:
        self.ports, self.request, self.dialect = ports, request, dialect
        self.challenge = challenge.without(request.secrets)
        self.terms_digest, self.screening = checked(
            ports, request, self.challenge, challenge.last_checks
        )
        self.offered = self.screening  # Each plan narrows this by the agent's limits.
        self.allowances = Allowances(ports, self.challenge)
        self._spending = Spending(
            ports.policy, request.host, self.screening.host, attribution, ports.chain
        )
        self._attribution, self._is_fee = attribution, attribution.kind == "fee"
        self.lease: Lease | None = None  # None when only checking
        self.approved: set[str] = set()  # the terms that this call's approver accepted
        self.holds_met: set[str] = set()  # by id
        self.quoted_at: float | None = None
        self._taken_id: str | None = None
        self._must_be_new = False

    def start_paying(self, taken: pay_once.Taken | None, *, anew: bool) -> Lease:
        """`anew` is for a call that has just closed an earlier purchase, to buy again."""
        self._must_be_new = anew and not self.request.idempotency_key
        self._taken_id, self.lease = taken or (None, self.ports.store.lease())
        return self.lease

    def plan(self, ledger: Ledger) -> Plan:
        plan = Plan(ledger.now)
        self.quoted_at = self.quoted_at or ledger.now
        choosing = self._allowed, self._earlier, self._option
        for step in (*choosing, self._denial, self._drift, self._budgets, self._hold):
            step(ledger, plan)
            if plan.stops or plan.resend or plan.look:
                break
        if self._goes_straight_to_signing(plan):
            plan.postponed = ledger.postpone()  # so that the payment takes one write, and not two
        elif plan.earlier is None and plan.hold is None:
            ledger.need_not_sync()  # A payment's commit would sync this too.
        return plan

    def _goes_straight_to_signing(self, plan: Plan) -> bool:
        is_routine = plan.comparison is not None and plan.comparison.is_routine
        has_more_to_do = plan.stops or plan.earlier or plan.hold or self.ports.opinions
        return self.lease is not None and is_routine and not has_more_to_do

    def _allowed(self, ledger: Ledger, plan: Plan) -> None:
        self.screening = self.offered
        if ledger.controls.frozen():
            plan.stops = [reasons.FROZEN.failed("payments are frozen")]
        elif self.request.agent is not None:
            plan.agent = ledger.agents.get(self.request.agent)
            ledger.agents.require_unchanged(plan.agent)  # A resend has no commit to check this.
            plan.stops = self._agents_stops(plan.agent)
            self.screening = agents.within_price_cap(plan.agent, self.offered)
        if (cap := self._attribution.max_price) is not None and not self._is_fee:
            self.screening = self.screening.capped(cap, "for this call", "the call's max_price")
        if plan.stops and self.lease:  # A purchase that it took over before must be given back.
            plan.earlier = pay_once.still_held(ledger, self._taken_id, self.lease)

    def _agents_stops(self, agent: StoredAgent) -> list[Finding]:
        if agent.frozen:
            fix = f"To pay again: {agent_command('freeze', agent.name, '--off')}"
            return [reasons.FROZEN.failed(f"agent {agent.name} is frozen", fix)]
        return [] if self._is_fee else agents.host_findings(agent, self.request)

    def _earlier(self, ledger: Ledger, plan: Plan) -> None:
        if self.lease is None:
            return
        self.lease.take()
        if self._must_be_new:
            return
        found = pay_once.still_held(ledger, self._taken_id, self.lease) or pay_once.claim(
            ledger, self.request, self.lease, self.ports.retry_window, self._can_continue(plan.now)
        )
        if isinstance(found, Finding):
            plan.stops = [found]
        elif found is not None:
            plan.earlier, self._taken_id = found, found.id
            can_resend = self._can_resend(found, plan.now)
            plan.resend = can_resend and not self._may_need_a_permit(ledger, plan, found)
            if plan.resend:
                plan.earlier = pay_once.note_new_cookies(ledger, found, self.request)

    def _can_continue(self, now: float) -> Callable[[Purchase], bool]:
        return lambda earlier: self._can_resend(earlier, now) or bool(self._quote_for(earlier))

    def _can_resend(self, earlier: Purchase, now: float) -> bool:
        # A seller that replays by payment would hand another user's content to other credentials.
        is_ours = self._has_wallet(earlier) and pay_once.has_same_credentials(earlier, self.request)
        if not is_ours or earlier.state == "lapsed":
            return False
        if earlier.state == "settled":
            return True  # No new signature can be cashed, but some sellers replay the answer.
        if earlier.pending and not self._can_sign_again(earlier):
            return True  # Its job may still be polled, and if not, the seller will say so.
        if earlier.valid_until - now < limits.SHORTEST_VALIDITY_SECONDS:
            return False
        offers = (self.dialect.offer_digest(quote.option) for quote in self.screening.quotes)
        return earlier.offer in offers

    def _may_need_a_permit(self, ledger: Ledger, plan: Plan, earlier: Purchase) -> bool:
        """Another permit may have replaced its allowance, or used its own permit's nonce."""
        draws = earlier.allowance and earlier.state == "exposed"
        if not (draws and self.ports.policy.permits and (quote := self._quote_for(earlier))):
            return False
        found = self.allowances.check(ledger, quote, earlier)
        if isinstance(found, Look):
            plan.look = found
            return True
        return isinstance(found, Cover) and found.has_new_permit(earlier)

    def _has_wallet(self, earlier: Purchase) -> bool:
        return any(wallet.address == earlier.payer for wallet in self.ports.wallets.values())

    def _can_sign_again(self, earlier: Purchase) -> bool:
        """False while only the chain can make a new signature safe, by showing the old dead."""
        if self.ports.schemes[earlier.scheme].retry == "after_dead":
            return earlier.state == "lapsed"
        fitting = [quote for quote in self.screening.quotes if self._fits(earlier, quote)]
        return not fitting or any(self._stays_one_charge(earlier, quote) for quote in fitting)

    def _stays_one_charge(self, earlier: Purchase, quote: Quote) -> bool:
        keeps_nonce = self.required_nonce(quote, earlier.id) in (None, earlier.nonce)
        return keeps_nonce or earlier.state == "lapsed"

    def required_nonce(self, quote: Quote, payment_id: str) -> str | None:
        return self.dialect.required_nonce(self.challenge, quote.option, payment_id)

    def _quote_for(self, earlier: Purchase) -> Quote | None:
        """The best quote that can be signed for `earlier` without risking a second charge."""
        if not self._can_sign_again(earlier):
            return None
        fitting = (quote for quote in self.screening.quotes if self._fits(earlier, quote))
        return next((quote for quote in fitting if self._stays_one_charge(earlier, quote)), None)

    def _fits(self, earlier: Purchase, quote: Quote) -> bool:
        return self._has_wallet(earlier) and pay_once.shares_nonce(earlier, quote)

    def _option(self, ledger: Ledger, plan: Plan) -> None:
        quotes, earlier = self.screening.quotes, plan.earlier
        if not quotes:
            plan.stops = list(self.screening.skipped)
        elif self.lease and not self.ports.wallets:
            plan.stops = [reasons.NO_SIGNER.failed("there is no key to sign with")]
        elif earlier is None:
            self._take_first_covered(ledger, plan, quotes)
        elif quote := self._quote_for(earlier):
            self._take_first_covered(ledger, plan, [quote])
        elif self._can_sign_again(earlier):
            plan.stops = [_mismatch(earlier), *self.screening.skipped]
        else:
            message = f"{earlier.id} may still land, or has landed, and a new signature could too"
            plan.stops = [reasons.RETRY_UNSAFE.failed(message)]

    def _take_first_covered(self, ledger: Ledger, plan: Plan, quotes: Sequence[Quote]) -> None:
        for quote in quotes:
            draws = quote.needs_allowance and self.ports.wallets
            found = self.allowances.check(ledger, quote, plan.earlier) if draws else None
            if isinstance(found, Finding):
                plan.lacking.append(found.about(quote.option.index))
            elif isinstance(found, Look):
                plan.look = found
                return
            else:
                plan.quote, plan.cover = quote, found
                return
        plan.stops = [*plan.lacking, *self.screening.skipped]

    def _denial(self, ledger: Ledger, plan: Plan) -> None:
        assert plan.quote
        plan.holds = RequestHolds.read(ledger, self.request, plan.quote)
        plan.stops = plan.holds.denial()

    def _drift(self, ledger: Ledger, plan: Plan) -> None:
        assert plan.quote
        quote, host = plan.quote, self.screening.host
        assets = asset_table(self.ports.policy)
        plan.comparison = baselines.compare(
            ledger, self.request, self.challenge, self.terms_digest, quote, host, assets
        )
        plan.is_repeat = ledger.quotes.is_repeat(self.request, self.terms_digest)
        plan.held = [finding for finding in plan.comparison.findings if finding.blocking]

    def _budgets(self, ledger: Ledger, plan: Plan) -> None:
        assert plan.quote
        if not self.ports.check_only:
            plan.budgets = self._spending.check(ledger, plan.quote, plan.earlier, plan.agent)
            plan.stops = plan.budgets.stops

    def _hold(self, ledger: Ledger, plan: Plan) -> None:
        quote = plan.quote
        assert quote and plan.comparison and plan.holds
        signed_before = plan.earlier and (quote.amount, quote.option.payee) in plan.earlier.terms
        if not signed_before and not self._is_fee:
            plan.held += holds.over_the_line(quote, self.ports.policy, plan.agent)
        if plan.held and holds.approval_terms(self.request, quote) not in self.approved:
            plan.hold = plan.holds.place(
                ledger, plan.held, plan.comparison, self._attribution, self.holds_met
            )
        if plan.agent and (plan.hold or self.ports.check_only):
            ledger.agents.enrol(plan.agent)  # No payment may do so, and it may need to be frozen.
        # A call that has waited has an old challenge, and a retry may not need the approval.
        if not (self.holds_met or plan.earlier):
            plan.holds.remove_outdated(ledger, plan.hold, self.ports.approval_wait)


def _mismatch(earlier: Purchase) -> Finding:
    return reasons.RETRY_MISMATCH.failed(
        f"this retries {earlier.id}, which {earlier.payer} signed in {earlier.symbol} on "
        f"{network_name(earlier.network)}, and no acceptable option and wallet can share its nonce"
    )
