"""The purchase, written once for sync and async callers:

check -> compare with history -> policy -> second opinions -> approve -> sign -> commit -> send
"""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from guard402.model import reasons
from guard402.model.challenge import Challenge
from guard402.model.errors import GuardError, StoreError
from guard402.model.findings import Finding, Reason
from guard402.model.request import RequestFacts
from guard402.policy.screening import Quote, asking_price, request_findings
from guard402.policy.settings import rebuys_allowed
from guard402.purchase import booking, doubts, holds, pay_once
from guard402.purchase.attempt import Attempt
from guard402.purchase.context import CallContext, log
from guard402.purchase.decision import Decision
from guard402.purchase.errors import PaymentRefused
from guard402.purchase.funding import Funding
from guard402.purchase.ledger import Hold, Ledger, StalePlan
from guard402.purchase.payment import Purchase
from guard402.purchase.planning import Plan, Planner
from guard402.purchase.ports import Attribution, Case, PaymentWriter, Ports, Runtime, Seller

R = TypeVar("R")

_POLL_SECONDS = 0.05
_APPROVAL_POLL_SECONDS = 0.25
_LONGEST_CHAIN_POLL_SECONDS = 2.0


class _Stopped(Exception):
    def __init__(self, findings: Sequence[Finding], hold: Hold | None = None) -> None:
        self.findings = findings
        self.hold = hold


class Flow:
    """One call's dealings with one challenge. Use one of `buy`, `clear` and `preview`, once."""

    def __init__(
        self,
        ports: Ports,
        runtime: Runtime,
        request: RequestFacts,
        challenge: Challenge,
        dialect: PaymentWriter,
        attribution: Attribution,
    ) -> None:
        if attribution.agent is not None:
            request = replace(request, agent=attribution.agent)
        self._ports, self._request, self._attribution = ports, request, attribution
        self._context = CallContext(ports, runtime, request, attribution)
        self._planner = Planner(ports, request, challenge, dialect, attribution)
        self._funding = Funding(self._planner, runtime)
        self._id = _new_payment_id()
        self._plan = Plan(now=0)
        self._consulted: set[str] = set()
        self._signed = False
        self._waited_for_approval = 0.0
        self._closed: list[Purchase] = []  # what this call has given up, to buy anew

    async def buy(
        self, seller: Seller[R], taken: pay_once.Taken | None = None
    ) -> tuple[Attempt, R]:
        """Pays. The caller ends the attempt when the content has arrived, or has failed to."""
        with self._context.trace.running():
            return await self._buy(seller, taken)

    async def _buy(self, seller: Seller[R], taken: pay_once.Taken | None) -> tuple[Attempt, R]:
        attempt = await self._committed_attempt(taken, anew=False)
        answer = await attempt.send(seller)
        if attempt.made_room:
            await seller.discard(answer.response)
            self._closed.append(attempt.purchase)
            self._id, self._plan, self._signed = _new_payment_id(), Plan(now=0), False
            attempt = await self._committed_attempt(None, anew=True)
            answer = await attempt.send(seller)
        if answer.status == 402:
            failure = await attempt.failure(answer)
            self._funding.note_failure(failure.code, attempt.purchase)
            raise failure
        return attempt, answer.response

    async def _committed_attempt(self, taken: pay_once.Taken | None, *, anew: bool) -> Attempt:
        rebuys = rebuys_allowed(self._ports.policy, self._planner.screening.host)
        lease = self._planner.start_paying(taken, anew=anew)
        attempt = Attempt(self._context, self._request, lease, rebuys)
        try:
            await self._funding.set_aside()
            await self._or_refuse(lambda: self._purchase(attempt))
            await self._announce_payment(attempt.purchase)
        except BaseException as error:
            self._funding.give_back()
            await attempt.withdraw(error)
            raise
        if self._plan.earlier:
            self._funding.give_back()
        purchase = attempt.purchase
        if self._ports.follow_on_chain and (purchase.metered or purchase.allowance):
            self._ports.follow_on_chain(purchase.id)
        return attempt

    async def _purchase(self, attempt: Attempt) -> None:
        await attempt.let_equal_ones_end()
        plan = await self._cleared_plan()
        if plan.resend and plan.earlier:
            attempt.prepare(plan.earlier, is_retry=True)
            attempt.note_stored(plan.earlier)
            return
        is_retry = plan.earlier is not None and plan.earlier.state != "lapsed"
        signed = await self._sign(plan)
        attempt.prepare(signed, is_retry=is_retry)
        attempt.note_stored(await self._commit(plan, signed))

    async def _cleared_plan(self) -> Plan:
        """A plan with nothing left to ask anyone. After each wait it is made afresh."""
        if stops := request_findings(self._ports.policy, self._request):
            raise _Stopped(stops)
        while True:
            plan = await self._check()
            if plan.stops:
                raise _Stopped([*plan.stops, *plan.held])
            if plan.resend:
                return plan
            if plan.waiting is None:
                if not await self._second_opinions(plan):
                    return plan
            elif not await self._approver_accepts(plan, plan.waiting):
                await self._wait_for_a_person(plan.waiting, plan.held)

    async def _check(self) -> Plan:
        """Rules, history and policy, looked at again for as long as waiting may help."""
        plan, timeout = await self._replan(), self._ports.paid_timeout
        began, waited = plan.now, 0.0
        while True:
            plan = await self._resolved(plan, began + timeout)
            waited = max(waited, plan.now - began)
            if not (plan.stops and waited < timeout and self._may_clear(plan)):
                return plan
            pause = _POLL_SECONDS
            if not _stopped_by(plan, reasons.KEY_IN_FLIGHT):  # Each look then costs RPC requests.
                pause = min(max(pause, waited / 4), _LONGEST_CHAIN_POLL_SECONDS)
            await self._context.runtime.sleep(pause)
            self._planner.allowances.forget()
            plan, waited = await self._replan(), waited + pause

    def _may_clear(self, plan: Plan) -> bool:
        """Whether what stops the plan is other payments, which will soon be over."""
        if self._planner.lease is None:
            return False
        if _stopped_by(plan, reasons.KEY_IN_FLIGHT) or _stopped_by(plan, reasons.ALLOWANCE_BUSY):
            return True
        return plan.budgets.stops_by_ceilings == len(plan.stops)

    async def _resolved(self, plan: Plan, deadline: float) -> Plan:
        lease = self._planner.lease
        if await doubts.resolve(self._context, plan, lease.id if lease else None, deadline):
            plan = await self._replan()
        return plan

    async def _replan(self) -> Plan:
        plan = self._plan = await self._context.write(self._planner.plan)
        while plan.look:
            await self._planner.allowances.read(plan.look, self._context.runtime)
            plan = self._plan = await self._context.write(self._planner.plan)
        if plan.hold:
            self._planner.holds_met.add(plan.hold.id)
        if plan.quote and plan.comparison:
            past, waiting = plan.comparison, plan.waiting
            drift = [*(plan.held if waiting else ()), *(past.findings if past.is_news else ())]
            await self._context.alert(dict.fromkeys(drift), waiting, past.grades)
            await self._context.alert(f for f in plan.quote.advisories if f.status == "FAIL")
        return plan

    async def _second_opinions(self, plan: Plan) -> bool:
        opinions, quote, past = self._ports.opinions, plan.quote, plan.comparison
        assert quote and past
        if opinions is None:
            return False
        terms = holds.approval_terms(self._request, quote)
        if terms in self._consulted:
            return False
        self._consulted.add(terms)
        case = Case(
            payment_id=self._payment_id,
            request=self._request,
            challenge=self._planner.challenge,
            quote=quote,
            drift=tuple(past.findings),
            previous=past.previous,
            attribution=self._attribution,
        )
        findings = await opinions.consult(case, self._context.runtime)
        await self._context.alert(finding for finding in findings if not finding.blocking)
        if stops := [finding for finding in findings if finding.blocking]:
            raise _Stopped(stops)
        return True

    async def _approver_accepts(self, plan: Plan, hold: Hold) -> bool:
        assert plan.quote
        if self._ports.approver is None:
            return False  # So no fee is spent on it before a person has approved it.
        await self._second_opinions(plan)
        decision = self._held(hold, plan.held)
        try:
            answer = await self._context.runtime.call(self._ports.approver, decision)
        except Exception:
            log.exception("The approver raised, which counts as a no.")
            answer = False
        if answer is not True:  # A stray truthy value, such as "no", must not spend money.
            return False
        await self._context.write(lambda ledger: holds.approve_for_this_call(ledger, hold))
        self._planner.approved.add(holds.approval_terms(self._request, plan.quote))
        return True

    async def _wait_for_a_person(self, hold: Hold, held: list[Finding]) -> None:
        """Returns once it is worth planning again. Stops the call when `approval_wait` is over."""
        try:
            while (left := self._ports.approval_wait - self._waited_for_approval) > 0:
                await self._context.runtime.sleep(min(left, _APPROVAL_POLL_SECONDS))
                self._waited_for_approval += _APPROVAL_POLL_SECONDS
                if not await self._context.write(lambda led: holds.is_worth_waiting_for(led, hold)):
                    return
        except BaseException as error:
            if not isinstance(error, Exception | GeneratorExit):  # Its caller has given up.
                await self._context.announce(self._held(hold, held))
            raise
        raise _Stopped(held, hold)

    def _held(self, hold: Hold, findings: Iterable[Finding]) -> Decision:
        """The hold as this call met it. An equal call in another run may have met it since."""
        decision = replace(hold.shown, findings=tuple(findings))
        return self._attribution.named_in(decision, self._request)

    async def _announce_payment(self, purchase: Purchase) -> None:
        self._context.trace.note_payment(purchase, is_resend=self._plan.earlier is not None)
        if self._ports.on_decision is None:
            return
        plan, paid = self._plan, purchase.to_payment()
        decision = self._context.decision("pay", plan.notes, plan.quote)
        if plan.resend:
            terms = ("network", "asset", "symbol", "amount", "usd", "pay_to")
            decision = replace(decision, **{name: getattr(paid, name) for name in terms})
            # A scheme's stored id begins with the name that a challenge gives it.
            decision = replace(decision, scheme=purchase.scheme.partition("-")[0])
        await self._context.notify(self._ports.on_decision, decision)

    async def _sign(self, plan: Plan) -> Purchase:
        order = booking.order_for(self._planner, plan, self._payment_id, self._attribution)
        scheme = self._ports.schemes[order.quote.scheme]
        wallet = self._ports.wallets[order.quote.option.family]
        try:
            signature = await scheme.sign(order, wallet, self._context.runtime)
        except GuardError as error:
            raise _Stopped([Finding(error.code, "FAIL", True, error.message, error.fix)]) from None
        except Exception as error:
            # Only its type: a remote signer's message may hold a URL with a key in it.
            message = f"the signer raised {type(error).__name__}"
            raise _Stopped([reasons.SIGNER_FAILED.failed(message)]) from error
        self._signed = True
        return booking.draft(
            self._planner, plan, self._payment_id, self._attribution, order, signature
        )

    async def _commit(self, plan: Plan, signed: Purchase) -> Purchase:
        booked = await self._context.write(
            lambda ledger: booking.commit(ledger, self._planner, plan, signed), once=True
        )
        if booked.purchase is None:
            raise _Stopped(booked.findings)
        await self._context.alert(booked.findings)
        return booked.purchase

    async def clear(self) -> Quote:
        """The one option that the payer above us may sign."""
        with self._context.trace.running():
            return await self._or_refuse(self._clearance)

    async def preview(self) -> Decision:
        """The local decision. No service is asked, and no approver."""
        stops = request_findings(self._ports.policy, self._request)
        if stops:
            return self._context.decision("refuse", stops)
        await self._funding.choose()
        plan = await self._check()
        skipped = (*plan.lacking, *self._planner.screening.skipped)
        findings = dict.fromkeys([*plan.stops, *plan.held, *plan.notes, *skipped])
        if plan.waiting:
            decision = self._held(plan.waiting, findings)
        else:
            decision = self._context.decision(
                "refuse" if plan.stops else "pay", findings, plan.quote
            )
        await self._context.write(lambda ledger: self._capture(ledger, decision.code or ""))
        return decision

    async def _clearance(self) -> Quote:
        plan = await self._cleared_plan()

        def note(ledger: Ledger) -> None:
            booking.use_approval(ledger, plan)
            self._capture(ledger, "")

        await self._context.write(note, once=True)
        assert plan.quote
        await self._context.announce(self._context.decision("pay", plan.notes, plan.quote))
        return plan.quote

    async def _or_refuse(self, steps: Callable[[], Awaitable[R]]) -> R:
        while True:
            try:
                return await steps()
            except StalePlan:
                continue
            except _Stopped as stop:
                raise await self._refusal(stop) from stop.__cause__
            except StoreError as error:
                finding = reasons.store_unavailable(error)
                raise await self._context.refusal(finding, signed=self._signed) from None

    async def _refusal(self, stop: _Stopped) -> PaymentRefused:
        plan, lease = self._plan, self._planner.lease
        asked = asking_price(
            self._planner.challenge, self._ports.policy, plan.quote, stop.findings[0]
        )

        def note(ledger: Ledger) -> list[Purchase]:
            ledger.need_not_sync()
            self._capture(ledger, stop.findings[0].rule)
            self._context.count_refusal(ledger, stop.findings[0], asked)
            if plan.earlier and lease:
                pay_once.give_back(ledger, plan.earlier.id, lease)
            return ledger.payments.fees_for(self._payment_id) if self._consulted else []

        paid = []
        with suppress(StoreError):  # The refusal matters more than its record.
            paid = await self._context.write(note)
        if stop.hold:
            decision = self._held(stop.hold, stop.findings)
        else:
            decision = self._context.decision("refuse", stop.findings, plan.quote)
            await self._context.alert(stop.findings[:1])
        await self._context.announce(decision)
        earlier = [plan.earlier] if plan.earlier and plan.earlier.state != "lapsed" else []
        return PaymentRefused(decision, [*self._closed, *earlier, *paid], signed=self._signed)

    def _capture(self, ledger: Ledger, refusal: str) -> None:
        planner = self._planner
        ledger.quotes.record(self._request, planner.challenge, planner.terms_digest, refusal)

    @property
    def _payment_id(self) -> str:
        return self._plan.earlier.id if self._plan.earlier else self._id


def _new_payment_id() -> str:
    return f"pay_{int(time.time()):08x}{secrets.token_hex(8)}"


def _stopped_by(plan: Plan, reason: Reason) -> bool:
    return any(finding.rule == reason.slug for finding in plan.stops)
