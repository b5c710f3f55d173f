"""One call's way to the ledger, the chain and the user's callbacks."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from guard402.model import reasons
from guard402.model.errors import StoreError
from guard402.model.findings import Finding
from guard402.model.redaction import without_query_values
from guard402.model.request import RequestFacts
from guard402.policy.screening import Price, Quote
from guard402.purchase.decision import Alert, Decision, Verdict, decide
from guard402.purchase.errors import PaymentRefused
from guard402.purchase.ledger import Hold, Ledger
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Attribution, Ports, Runtime
from guard402.purchase.states import apply_chain_outcome
from guard402.purchase.trace import NO_TRACE, Trace

T = TypeVar("T")
log = logging.getLogger("guard402")


@dataclass(frozen=True, slots=True)
class CallContext:
    ports: Ports
    runtime: Runtime
    request: RequestFacts
    attribution: Attribution
    trace: Trace = field(init=False)

    def __post_init__(self) -> None:
        trace_of = self.ports.trace_of
        trace = trace_of and trace_of(self.ports.policy, self.request, self.attribution)
        object.__setattr__(self, "trace", trace or NO_TRACE)

    async def write(self, work: Callable[[Ledger], T], *, once: bool = False) -> T:
        store = self.ports.store
        return await self.runtime.use_store(store, partial(store.write, work, once=once))

    async def ask_chain(self, purchase: Purchase, own_lease: str | None = None) -> Purchase:
        """The purchase, brought up to date if an RPC is set and can tell."""
        if not self.ports.chain.covers(purchase.network):
            return purchase
        shown = await self.runtime.call(self.ports.chain.outcome, purchase)
        return await self.write(
            lambda ledger: apply_chain_outcome(ledger, purchase, shown, own_lease)
        )

    async def alert(
        self,
        findings: Iterable[Finding],
        hold: Hold | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        for finding in findings:
            alert = Alert(
                *(finding.rule, self.request.endpoint, finding.message, finding.fix),
                fields=fields or {},
                agent=self.attribution.agent,
            )
            if hold and finding.blocking:
                # An alert may go to a chat or a log, so it has less of the query than the hold.
                shown = replace(hold.shown, request=without_query_values(self.request.shown))
                alert = replace(alert, hold_id=hold.id, hold=shown)
            await self.notify(self.ports.on_alert, alert)

    def decision(
        self, verdict: Verdict, findings: Iterable[Finding], quote: Quote | None = None
    ) -> Decision:
        decision = decide(verdict, self.request.endpoint, findings, quote)
        return self.attribution.named_in(decision, self.request)

    async def announce(self, decision: Decision) -> None:
        self.trace.note_decision(decision)
        if self.ports.on_decision is not None:
            await self.notify(self.ports.on_decision, decision)

    async def refusal(
        self, finding: Finding, paid: Sequence[Purchase] = (), *, signed: bool = False
    ) -> PaymentRefused:
        """For a refusal that has no option to show, and no quote to record."""
        if finding.rule != reasons.STORE_UNAVAILABLE.slug:  # It would wait for the store again.
            with suppress(StoreError):
                await self.write(lambda ledger: self.count_refusal(ledger, finding, Price()))
        decision = self.decision("refuse", [finding])
        await self.alert([finding])
        await self.announce(decision)
        return PaymentRefused(decision, paid, signed=signed)

    def count_refusal(self, ledger: Ledger, finding: Finding, asked: Price) -> None:
        ledger.need_not_sync()
        ledger.refusals.count(finding.rule, self.request.host, self.attribution.agent, *asked)

    async def notify(self, callback: Callable[[T], Any], event: T) -> None:
        """A broken callback must not cost the caller content that is paid for."""
        try:
            await self.runtime.resolve(callback(event))
        except Exception:
            log.exception("A guard402 callback raised, and was ignored.")
