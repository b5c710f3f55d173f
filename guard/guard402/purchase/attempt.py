"""One call's attempt at a purchase, from before it is planned until its outcome is on record."""

import os
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from guard402.model import limits, reasons
from guard402.model.addresses import is_transaction_id
from guard402.model.errors import GuardError, StoreError
from guard402.model.redaction import payment_secrets
from guard402.model.rejections import Cause, cause_of
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt
from guard402.policy.settings import asset_table
from guard402.purchase import pay_once
from guard402.purchase.context import CallContext, log
from guard402.purchase.failure import PaymentFailed, Rejection, payment_failed, retry_advice
from guard402.purchase.ledger import Lease, Ledger, StalePlan
from guard402.purchase.outcome import (
    Ending,
    SellersWord,
    Sending,
    after_attempt,
    is_accepted,
    with_word,
)
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Answer, Receipt, Runtime, Seller

R = TypeVar("R")

PAYMENT_OF_ERROR = "guard402.paid"  # where an error on the wire keeps its Payment

_CANCELLATION_POLL_SECONDS = 0.01


class Attempt:
    """Holds the purchase's lease, and is listed as open, until its outcome is written.

    An outcome can be revised, since content may turn out to be corrupt after it was delivered.
    """

    purchase: Purchase  # from `prepare` on
    _sending: Sending | None = None
    _row: Purchase | None = None  # as it was last stored, which saves reading it again

    def __init__(
        self, context: CallContext, request: RequestFacts, lease: Lease, rebuys_allowed: int
    ) -> None:
        self.key = context.ports.store.location, request.identity
        self._context, self._request, self._lease = context, request, lease
        self._rebuys_allowed = rebuys_allowed
        self._caller, self._pid = context.runtime.caller(), os.getpid()
        # An adapter sets this once the caller has the response, and nobody may ever close it.
        # It gives None while the answer is only a moment away.
        self.is_abandoned: Callable[[], bool | None] | None = None
        self._word: SellersWord | None = None
        self._ending: Ending | None = None
        self._written: Ending | None = None
        self._may_show_delivered = False  # whether this call may have written a delivery
        self._is_ending = self._is_deferred = self._is_on_record = self._was_superseded = False
        self._writing = threading.RLock()
        context.ports.attempts[id(self)] = self

    async def let_equal_ones_end(self) -> None:
        """Otherwise a retry that follows a cancellation at once would look like a parallel call."""
        ports, runtime, waited = self._context.ports, self._context.runtime, 0.0
        for other in ports.attempts.snapshot():
            if other.key != self.key or other is self:
                continue
            while not await other.make_way(runtime) and waited < ports.paid_timeout:
                await runtime.sleep(_CANCELLATION_POLL_SECONDS)
                waited += _CANCELLATION_POLL_SECONDS

    def step_aside(self) -> None:
        """Ends with no outcome, and keeps the lease for the same call's next attempt."""
        self._context.ports.attempts.pop(id(self), None)

    def prepare(self, purchase: Purchase, *, is_retry: bool) -> None:
        """Names the purchase whose latest signature is to be sent."""
        self.purchase, window = purchase, self._context.ports.retry_window
        self._sending = Sending(
            self._request, self._lease.id, purchase.header, is_retry, self._rebuys_allowed, window
        )

    def note_stored(self, purchase: Purchase) -> None:
        self.purchase = self._row = purchase

    async def withdraw(self, error: BaseException) -> None:
        """For a call that stops before it sends. If it was cancelled, its commit may have run."""
        if self._sending and not isinstance(error, Exception | GeneratorExit):
            await self.end("never sent")
        else:
            self._close()

    async def send(self, seller: Seller[R]) -> Answer[R]:
        """If the answer is no error, the adapter must `end` the attempt once it knows more."""
        try:
            answer = await seller.pay(self.purchase.dialect, self.purchase.header)
        except BaseException as error:
            await self.end_by(error, never_sent=seller.never_sent())
            raise
        await self.note_answer(answer)
        return answer

    async def note_answer(self, answer: Answer[Any]) -> None:
        self._word = self._word_in(answer)
        if answer.status >= 400:
            await self.end("failed")
        else:
            self.purchase = with_word(self.purchase, self._word)

    @property
    def is_only_accepted(self) -> bool:
        """Whether the answer is a 202 that leaves the purchase open, for polls."""
        return is_accepted(self._word)

    @property
    def made_room(self) -> bool:
        """Whether the seller's rejection closed the purchase, so that this call may buy anew."""
        is_closed = self.purchase.closed_at is not None or self._was_superseded
        return self._written == "failed" and is_closed

    async def failure(self, answer: Answer[Any]) -> PaymentFailed:
        if self.purchase.state == "exposed":
            with suppress(StoreError):
                self.purchase = await self._context.ask_chain(self.purchase)
        rejection = self._rejection(await self._balance(), await self._account_advice())
        return payment_failed(rejection, self._request.label, answer, self._retry_advice())

    async def _balance(self) -> int | None:
        """What the wallet holds, if that may explain a rejection and an RPC can tell."""
        purchase, ports = self.purchase, self._context.ports
        asset = asset_table(ports.policy).find(purchase.network, purchase.asset)
        if asset and purchase.state == "exposed" and ports.chain.covers(purchase.network):
            with suppress(GuardError):
                held: list[int] = await self._context.runtime.call(
                    ports.chain.balances, purchase.payer, [asset]
                )
                # This very payment may have emptied the wallet, in a block that is not final yet.
                if held[0] < int(purchase.amount):
                    shown = await self._context.runtime.call(ports.chain.outcome, purchase)
                    if shown.may_be_cashed or shown.outcome == "landed":
                        return None
                return held[0]
        return None

    async def _account_advice(self) -> str:
        purchase, ports = self.purchase, self._context.ports
        asset = asset_table(ports.policy).find(purchase.network, purchase.asset)
        if asset is None or purchase.state != "exposed":
            return ""
        return str(await self._context.runtime.call(ports.chain.account_advice, purchase, asset))

    def _rejection(self, balance: int | None = None, account_advice: str = "") -> Rejection:
        cause = self._word.cause if self._word else Cause.OTHER
        is_retry = self._sending is not None and self._sending.is_retry
        return Rejection(self.purchase, cause, is_retry, balance, account_advice)

    async def end_by(self, error: BaseException, *, never_sent: bool = False) -> None:
        """Ends the attempt for an error on the wire, and notes in the error what it cost."""
        ending: Ending = "failed" if isinstance(error, Exception) else "interrupted"
        if isinstance(error, GeneratorExit):
            self.end_later(ending)  # Nothing can be awaited any more.
            return
        self._context.trace.note_error(error)
        try:
            await self.end("never sent" if never_sent else ending)
        except BaseException as later:
            error = later  # An anyio scope cancels each wait anew, and the caller sees the last.
            raise
        finally:
            is_lapsed = self.purchase.state == "lapsed"
            fate = "was never sent, and costs nothing" if is_lapsed else "was sent"
            error.add_note(f"guard402: payment {self.purchase.id} {fate}. {self.advice()}")
            vars(error)[PAYMENT_OF_ERROR] = self.purchase.to_payment()

    async def end(self, ending: Ending, *, is_final: bool = False) -> None:
        """Records the outcome, or revises it. A final delivery survives a cancellation."""
        if ending == self._ending:
            return
        self._ending, self._is_ending = ending, True
        self._context.ports.attempts[id(self)] = self  # A revision opens it again.
        try:
            await self._record_or_alert(hurry=self._caller.is_cancelled())
            await self._announce(self._context.runtime)
        except GeneratorExit:
            raise
        except BaseException:
            if ending == "delivered" and not is_final:
                self._ending = "interrupted"  # The caller will never see the content.
            await self._record_or_alert(hurry=True)
            raise
        finally:
            self._is_ending = False
            self._close_or_defer(_nothing)
            self._context.trace.note_ending(self.purchase, self._ending)

    def end_later(self, ending: Ending) -> None:
        """Like `end`, where nothing may wait: in a finalizer, or in an event loop's callback."""
        if self._ending is None and os.getpid() == self._pid:
            self._ending = ending
            self._close_or_defer(self._announce_late)

    async def _announce_late(self, runtime: Runtime) -> None:
        self._context.trace.note_ending(self.purchase, str(self._ending))
        await self._announce(runtime)

    async def make_way(self, runtime: Runtime) -> bool:
        if self._ending is None and self.is_abandoned is not None:
            is_abandoned = self.is_abandoned()
            if is_abandoned is None:
                return False
            if is_abandoned:
                self.end_later("interrupted")
        elif self._is_being_cancelled():
            return False
        # A delivery on its way to the store needs no haste, since an equal request buys anew.
        if self._ending != self._written and (self._is_deferred or self._ending != "delivered"):
            await runtime.use_store(self._context.ports.store, self.record)
        return True

    def _is_being_cancelled(self) -> bool:
        """Whether a cancellation is on its way that will yet end the attempt, or revise that."""
        may_change = self._ending is None or (self._is_ending and self._ending == "delivered")
        is_cancelled = self.is_abandoned or self._caller.is_cancelled
        return may_change and id(self) in self._context.ports.attempts and bool(is_cancelled())

    def record(self) -> None:
        with self._writing:
            ending, take_back = self._ending, self._may_show_delivered
            if ending is None or ending == self._written:
                return
            self._may_show_delivered |= ending == "delivered"
            purchase = self._store_outcome(ending, take_back)
            self._is_on_record, self._written = purchase is not None, ending
            self._may_show_delivered = ending == "delivered"
            self.purchase = purchase or self.purchase
            self._lease.release(is_unused=purchase is not None)
            if not self._is_ending:
                self._close()

    def _store_outcome(self, ending: Ending, take_back: bool) -> Purchase | None:
        store, row, self._row = self._context.ports.store, self._row, None
        if row is not None:
            with suppress(StalePlan):
                return store.write(lambda led: self._write(led, ending, take_back, row), once=True)
        return store.write(lambda ledger: self._write(ledger, ending, take_back, None))

    def _write(
        self, ledger: Ledger, ending: Ending, take_back: bool, row: Purchase | None
    ) -> Purchase | None:
        assert self._sending
        current = row or ledger.payments.find(self.purchase.id)
        if current is None:
            return None  # The call was cancelled before its commit.
        changed = after_attempt(
            ledger, current, self._sending, ending, self._word, take_back=take_back
        )
        self._was_superseded = ending == "failed" and current.pending and changed.delivered
        if ending == "delivered":
            ledger.need_not_sync()  # If this is lost, a retry only resends the same payment.
        return ledger.payments.change(current, changed)

    async def _record_or_alert(self, *, hurry: bool) -> None:
        try:
            if self._ending != self._written:
                store = self._context.ports.store
                await self._context.runtime.use_store(store, self.record, hurry=hurry)
        except StoreError as error:
            # The caller's view of the payment must not wait for the store.
            is_content = self._ending == "delivered" and not is_accepted(self._word)
            self.purchase = with_word(self.purchase, self._word)._replace(delivered=is_content)
            self._is_on_record = self._ending != "never sent"
            message = f"the outcome of {self.purchase.id} was not recorded: {error.message}"
            await self._context.alert([] if hurry else [reasons.UNRECORDED.failed(message)])

    def _close_or_defer(self, then: Callable[[Runtime], Coroutine[Any, Any, None]]) -> None:
        if self._ending == self._written:
            self._close()
            return
        if self._ending != "delivered" or is_accepted(self._word):
            # Held, the lease would make another process's retry look like a parallel purchase.
            self._lease.release()
        self._is_deferred = True
        self._context.ports.attempts[id(self)] = self
        self._caller.in_background(self._try_to_record, then)

    def _try_to_record(self) -> bool:
        try:
            self.record()
        except StoreError:
            return False
        return True

    def _close(self) -> None:
        self._lease.release()
        self._context.ports.attempts.pop(id(self), None)

    def _word_in(self, answer: Answer[Any]) -> SellersWord:
        receipt = answer.receipt or Receipt(False, "", "")
        transaction = receipt.transaction
        parts = [self._redacted(part) for part in (receipt.reason, answer.reason) if part]
        reason = parts[-1] if parts and parts[0] in parts[-1] else "; ".join(parts)
        return SellersWord(
            status=answer.status,
            reason=excerpt(reason, limits.REASON_CHARACTERS) or None,
            cause=cause_of(reason) if reason else Cause.OTHER,
            has_receipt=answer.receipt is not None,
            says_settled=receipt.success,
            transaction=transaction
            if is_transaction_id(transaction)
            else self._redacted(transaction),
        )

    def _redacted(self, text: str) -> str:
        return text and self._request.redacted(text, *payment_secrets(self.purchase.header))

    def advice(self) -> str:
        """Says what may mend the seller's error, and what a retry costs."""
        return f"{self._rejection().remedy} {self._retry_advice()}".lstrip()

    def _retry_advice(self) -> str:
        until = pay_once.open_until(self.purchase, self._context.ports.retry_window)
        return retry_advice(self.purchase, until, bool(self._rebuys_allowed))

    async def _announce(self, runtime: Runtime) -> None:
        if not self._is_on_record:
            return
        purchase, callback = self.purchase, self._context.ports.on_payment
        outcome = "delivered" if purchase.delivered else "not delivered"
        log.info("Payment %s to %s: %s", purchase.id, self._request.endpoint, outcome)
        if callback is not None:
            await replace(self._context, runtime=runtime).notify(callback, purchase.to_payment())


async def _nothing(runtime: Runtime) -> None:
    pass
