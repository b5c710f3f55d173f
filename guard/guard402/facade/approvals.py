"""A person's answer to held payments."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from guard402.model import reasons
from guard402.model.digests import digest
from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.request import describe_endpoint
from guard402.model.text import quoted
from guard402.policy.settings import host_pattern, matches
from guard402.purchase import holds
from guard402.purchase.decision import Decision
from guard402.purchase.ledger import Hold
from guard402.store.ledger import SqlLedger, SqlStore


@dataclass(frozen=True, slots=True)
class Repricing(JsonForm):
    price_rises: list[Decision]  # approved
    holds: list[Decision]  # left, since they are held for more than that


def waiting(store: SqlStore) -> list[Decision]:
    return [hold.shown for hold in store.read(lambda ledger: ledger.holds.waiting())]


def count_waiting(store: SqlStore) -> int:
    return store.read(lambda ledger: ledger.holds.count_waiting())


def page_of_waiting(store: SqlStore, count: int, offset: int) -> list[Decision]:
    return [hold.shown for hold in store.read(lambda ledger: ledger.holds.page(count, offset))]


def approve(store: SqlStore, hold_id: str, shown: str | None = None) -> Decision:
    return _answer(store, hold_id, partial(holds.approve, for_later=True), shown)


def deny(store: SqlStore, hold_id: str, shown: str | None = None) -> Decision:
    return _answer(store, hold_id, holds.deny, shown)


def shown_digest(held: Decision) -> str:
    """An id fixes the request, the price and the payee. A later call can still change the reasons.

    An answer that comes with this digest is taken only while the hold waits for the same ones.
    """
    rules = sorted(finding.rule for finding in held.findings)
    return digest(held.id, rules, str(held.old_usd), held.old_pay_to)


def approve_repricing(store: SqlStore, host: str) -> Repricing:
    """Approves a seller's price rises, and nothing else: a new payee deserves its own look."""
    try:
        pattern = host_pattern(host.strip())
    except ValueError as error:
        raise InputError("usage", str(error)) from None

    def of_seller() -> list[Decision]:
        every = waiting(store)
        return [held for held in every if matches(pattern, describe_endpoint(held.endpoint))]

    def approve_if_still_a_rise(ledger: SqlLedger, hold: Hold) -> None:
        if hold.is_waiting and _is_only_a_rise(hold.decision):
            holds.approve(ledger, hold, for_later=True)

    if not (before := of_seller()):
        message = f"No payment to {quoted(pattern)} is held."
        raise InputError("unknown_hold", message, "To list them: guard402 approve")
    rises = list(filter(_is_only_a_rise, before))
    for held in rises:
        with suppress(InputError):  # Approving an earlier one has settled it.
            _answer(store, held.id or "", approve_if_still_a_rise)
    left = of_seller()
    still_held = {held.id for held in left}
    return Repricing([held for held in rises if held.id not in still_held], left)


def _is_only_a_rise(held: Decision) -> bool:
    return {finding.rule for finding in held.findings} == {reasons.PRICE_RISE.slug}


def _answer(
    store: SqlStore,
    hold_id: str,
    answer: Callable[[SqlLedger, Hold], None],
    shown: str | None = None,
) -> Decision:
    def work(ledger: SqlLedger) -> Decision:
        hold = ledger.holds.with_id(hold_id.strip().lower())
        if hold is None:
            message = (
                f"No payment is held as {quoted(hold_id)}. It may be approved already, or the "
                "seller's terms may have changed."
            )
            raise InputError("unknown_hold", message, "To list them: guard402 approve")
        if shown is not None and not (hold.is_waiting and shown == shown_digest(hold.decision)):
            message = f"The hold {hold.id} was answered or has changed since it was shown."
            raise InputError("unknown_hold", message, "Nothing was done. Look at it again.")
        answer(ledger, hold)
        return hold.shown

    return store.write(work)
