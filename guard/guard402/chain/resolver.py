"""Asks the chain about payments, and brings the ledger up to date with the answer."""

from dataclasses import dataclass, replace
from typing import Any

from guard402.chain.payment_lookup import Reference
from guard402.chain.rpcs import Rpcs, outcome_of, question_about
from guard402.chain.status import Inquiry, PaymentStatus, status_of
from guard402.model.assets import AssetTable
from guard402.model.errors import InputError
from guard402.model.progress import Progress
from guard402.policy.settings import Policy
from guard402.purchase.payment import Purchase
from guard402.purchase.states import apply_chain_outcome
from guard402.store.ledger import SqlStore

# A receipt is only the seller's claim. If the content did not come with it, the payment stays in
# doubt until the chain confirms it. A metered one does until two sources have shown its charge.
_IN_DOUBT = (
    "state = 'exposed' OR (state = 'settled' AND confirmed = 0 AND delivered = 0)"
    " OR (state = 'settled' AND metered = 1 AND corroborated = 0)"
)


@dataclass(frozen=True, slots=True)
class Resolver:
    store: SqlStore
    rpcs: Rpcs
    policy: Policy

    def status(self, reference: Reference) -> PaymentStatus:
        if reference.payment_id:
            return self._of_id(reference.payment_id, reference)
        if reference.nonce is None and reference.signed is None:
            return self._of_transaction(reference)
        for purchase in self._signed_with(reference):
            return self._of_purchase(purchase, reference)
        return status_of(self._inquire(reference))

    def resolve(self, on_progress: Progress) -> list[PaymentStatus]:
        doubtful = self._find(f"{_IN_DOUBT} ORDER BY seq")
        statuses = []
        for done, purchase in enumerate(doubtful, 1):
            statuses.append(self._of_purchase(purchase))
            if on_progress:
                on_progress(done, len(doubtful))
        return statuses

    def _of_id(self, payment_id: str, reference: Reference) -> PaymentStatus:
        for purchase in self._find("id = ?", payment_id):
            return self._of_purchase(purchase, reference)
        message = f"The ledger has no payment {payment_id}."
        raise InputError("unknown_payment", message, "To list them: guard402 payments")

    def _of_purchase(self, purchase: Purchase, known: Reference | None = None) -> PaymentStatus:
        question = question_about(purchase)
        if known:
            # The user's header may hold an earlier signature, so its expiry may delay a final
            # answer but never bring one forward.
            expiry = max(question.valid_before or 0, known.valid_before or 0)
            hint = known.transaction or question.transaction
            question = replace(question, valid_before=expiry, transaction=hint)
        inquiry = self.rpcs.inquire(question)
        shown = outcome_of(inquiry)
        current = self.store.write(lambda ledger: apply_chain_outcome(ledger, purchase, shown))
        if shown.outcome == "dead" and current.signatures != purchase.signatures:
            return self._of_purchase(current, known)  # The answer is about an older signature.
        return status_of(inquiry, current.to_payment())

    def _of_transaction(self, reference: Reference) -> PaymentStatus:
        """Looks up a transaction hash, and checks each of our payments that it may hold.

        Those are the payments that the chain shows in it, and those that a seller said are in it.
        """
        claimed = self._find("LOWER(tx) = ?", str(reference.transaction).lower())
        if claimed and reference.network is None:
            reference = replace(reference, network=claimed[0].network)
        inquiry = self._inquire(reference)
        network = inquiry.question.network
        shown = [
            purchase
            for asset, payer, _, _, nonce in inquiry.transfers
            if nonce
            for purchase in self._signed_with(
                Reference(payer=payer, nonce=nonce, network=network, asset=asset)
            )
        ]
        if (mined := inquiry.verdict.mined) and mined.signed:
            shown += self._signed_with(Reference(signed=mined.signed))
        ours = {purchase.id: purchase for purchase in (*claimed, *shown)}
        statuses = {key: self._of_purchase(purchase, reference) for key, purchase in ours.items()}
        if len(shown) == 1:
            return statuses[shown[0].id]
        return status_of(inquiry)

    def _signed_with(self, reference: Reference) -> list[Purchase]:
        if signed := reference.signed:
            alike = self._find("payer = ? AND memo = ?", signed.payer, signed.memo or "")
            return [purchase for purchase in alike if question_about(purchase).signed == signed]
        return [
            purchase
            for purchase in self._find("nonce = ?", reference.nonce)
            if purchase.payer.lower() == reference.payer
            and reference.network in (None, purchase.network)
            and reference.asset in (None, purchase.asset.lower(), purchase.symbol.lower())
        ]

    def _inquire(self, reference: Reference) -> Inquiry:
        assets = AssetTable(self.policy.assets)
        return self.rpcs.inquire(reference.question(assets, self.rpcs.networks))

    def _find(self, condition: str, *values: Any) -> list[Purchase]:
        return self.store.read(lambda ledger: ledger.payments.where(condition, *values))
