"""One sending of a committed payment, up to the record of how it ended."""

from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, TypeVar

from guard402.model import reasons
from guard402.model.addresses import is_transaction_id
from guard402.model.errors import StoreError
from guard402.model.redaction import payment_secrets
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt
from guard402.purchase import states
from guard402.purchase.context import CallContext, log
from guard402.purchase.errors import RETRY_IS_SAFE, PaymentFailed, payment_failed
from guard402.purchase.ledger import Lease, Ledger
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Answer, Receipt, Seller

R = TypeVar("R")


class Attempt:
    """Holds the purchase's lease until `end`. If that never runs, the lease dies with it."""

    def __init__(
        self, context: CallContext, request: RequestFacts, purchase: Purchase, lease: Lease
    ) -> None:
        self.purchase = purchase
        self._context = context
        self._request = request
        self._lease = lease
        self._answer: Answer[None] | None = None
        self._ended = False

    async def send(self, seller: Seller[R]) -> R:
        """The caller must `end` the attempt once it knows whether the body arrived."""
        answer = await self.watch(seller.pay(self.purchase.dialect, self.purchase.header))
        # Without the response, which refers to this attempt: a cycle would keep the lease alive.
        self._answer = Answer(None, answer.status, answer.receipt, answer.reason)
        self.purchase = self._answered(self.purchase)
        if answer.status >= 400:
            await self.end(delivered=False)
        if answer.status == 402:
            raise await self._failure(answer)
        return answer.response

    async def watch(self, step: Awaitable[R]) -> R:
        """Await a step of the exchange with the seller. If it fails, the attempt has too."""
        try:
            return await step
        except GeneratorExit:
            raise  # Nothing can be awaited any more.
        except BaseException as error:
            error.add_note(f"guard402: payment {self.purchase.id} was sent. {RETRY_IS_SAFE}")
            await self.end(delivered=False)
            raise

    async def end(self, *, delivered: bool) -> None:
        if self._ended:
            return
        self._ended = True
        try:
            await self._record(delivered)
            await self._announce()
        except GeneratorExit:
            raise
        except BaseException:
            if delivered:  # Cancelled on the last step: the caller will never see the content.
                await self._record(delivered=False, take_back=True)
            raise
        finally:
            self._lease.release()

    async def mark_undelivered(self) -> None:
        """The body turned out to be unreadable, perhaps only after it was closed."""
        if self._ended:
            await self._record(delivered=False, take_back=True)
        await self.end(delivered=False)

    async def _record(self, delivered: bool, take_back: bool = False) -> None:
        rejected = self._answer is not None and self._answer.status == 402

        def write(ledger: Ledger) -> Purchase:
            current = ledger.payments.get(self.purchase.id)
            changed = states.ended(
                states.disowned(self._answered(current), self._lease.id),
                ledger.now,
                delivered=delivered or (current.delivered and not take_back),
                rejected=rejected,
            )
            ledger.payments.change(current, changed)
            return changed

        try:
            self.purchase = await self._context.write(write)
        except StoreError as error:
            message = f"the outcome of {self.purchase.id} was not recorded: {error.message}"
            await self._context.alert([reasons.UNRECORDED.failed(message)])

    def _answered(self, purchase: Purchase) -> Purchase:
        if self._answer is None:
            return purchase
        receipt = self._answer.receipt or Receipt(False, "", "")
        reason, transaction = receipt.reason or self._answer.reason, receipt.transaction
        return states.answered(
            purchase,
            self._answer.status,
            excerpt(self._redacted(reason), 200) if reason else None,
            receipt.success,
            transaction if is_transaction_id(transaction) else self._redacted(transaction),
        )

    def _redacted(self, text: str) -> str:
        return self._request.redacted(text, *payment_secrets(self.purchase.header))

    async def _announce(self) -> None:
        purchase, callback = self.purchase, self._context.ports.on_payment
        outcome = "delivered" if purchase.delivered else "not delivered"
        log.info("Payment %s to %s: %s", purchase.id, self._context.endpoint, outcome)
        if callback is not None:
            await self._context.notify(callback, purchase.to_payment())

    async def _failure(self, answer: Answer[Any]) -> PaymentFailed:
        if self.purchase.state == "exposed":
            with suppress(StoreError):
                self.purchase = await self._context.ask_chain(self.purchase)
        return payment_failed(self.purchase, self._request.label, answer)
