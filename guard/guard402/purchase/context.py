"""One call's way to the ledger, the chain and the user's callbacks."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from guard402.model.findings import Finding
from guard402.purchase.decision import Alert, decide
from guard402.purchase.errors import PaymentRefused
from guard402.purchase.ledger import Ledger
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Ports, Runtime
from guard402.purchase.states import apply_chain_outcome

T = TypeVar("T")
log = logging.getLogger("guard402")


@dataclass(frozen=True, slots=True)
class CallContext:
    ports: Ports
    runtime: Runtime
    endpoint: str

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
        hold_id: str | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        for finding in findings:
            held = hold_id if finding.blocking else None
            alert = Alert(
                finding.rule, self.endpoint, finding.message, finding.fix, held, fields or {}
            )
            await self.notify(self.ports.on_alert, alert)

    async def refusal(
        self, finding: Finding, paid: Sequence[Purchase] = (), *, signed: bool = False
    ) -> PaymentRefused:
        """For a refusal that has no option to show, and nothing to record."""
        await self.alert([finding])
        return PaymentRefused(decide("refuse", self.endpoint, [finding]), paid, signed=signed)

    async def notify(self, callback: Callable[[T], Any], event: T) -> None:
        """A broken callback must not cost the caller content that is paid for."""
        try:
            await self.runtime.resolve(callback(event))
        except Exception:
            log.exception("A guard402 callback raised, and was ignored.")
