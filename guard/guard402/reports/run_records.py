"""Builds a run record from a run's payments and added steps in the ledger."""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from guard402.model.assets import AssetTable
from guard402.model.encoding import dump_json
from guard402.model.errors import InputError
from guard402.model.labels import run_id_of
from guard402.model.money import Dollars
from guard402.model.networks import SOLANA, family_of
from guard402.model.text import quoted
from guard402.model.times import utc
from guard402.purchase.payment import Purchase
from guard402.reports.reconcile.amounts import from_atomic
from guard402.reports.reconcile.pricing import currency_of, price_step, total
from guard402.reports.reconcile.record import (
    AT_CEILING,
    FORMAT,
    RunRecord,
    Step,
    is_solana_signature,
    parse_record,
    validated,
)
from guard402.schemes.evm.answers import is_word
from guard402.schemes.solana.memo import NONCE_BYTES
from guard402.store.ledger import SqlStore
from guard402.store.selection import Selection
from guard402.store.sql import Table

Declared = Mapping[str, Dollars] | None


class Steps(Table):
    """The table of costs that were not x402 payments, which `Run.add_step` records."""

    def add(self, run: str, step: dict[str, Any]) -> bool:
        """Adds the step. Returns False if a payment, or a step of this run, already has its id."""
        sql = (
            "SELECT 1 FROM payments WHERE id = ? UNION SELECT 1 FROM steps WHERE run = ? AND id = ?"
        )
        if self._value(sql, step["id"], run, step["id"]):
            return False
        sql = "INSERT INTO steps (run, id, step) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        self._change_a_row(sql, run, step["id"], dump_json(step))
        return True

    def of_run(self, run: str) -> list[dict[str, Any]]:
        rows = self._rows("SELECT step FROM steps WHERE run = ? ORDER BY seq", run)
        return [json.loads(step) for (step,) in rows]


def add_step(store: SqlStore, run: str, fields: dict[str, Any]) -> str:
    step = validated(Step, fields | {"id": fields.get("id") or f"s_{secrets.token_hex(8)}"})
    if not store.write(lambda ledger: Steps(ledger.transaction).add(run, step.to_json())):
        message = f"The run {quoted(run_id_of(run))} has a step {quoted(step.id)} already."
        raise InputError("duplicate_step", f"{message} Nothing was added.")
    return step.id


def export_run(
    store: SqlStore, assets: AssetTable, run: str, declared: Declared, statuses: Mapping[str, str]
) -> tuple[RunRecord, list[Purchase]]:
    """Returns the run's record and the payments in it.

    `statuses` holds what the chain has just said about payments, by their ids.
    """
    purchases = list(store.payments(Selection(run_key=run)))
    added = store.read(lambda ledger: Steps(ledger.transaction).of_run(run))
    if not (purchases or added):
        message = f"The ledger has no payment or step in the run {quoted(run_id_of(run))}."
        raise InputError("unknown_run", message, "To list payments: guard402 payments")
    charged = [purchase for purchase in purchases if purchase.state != "lapsed"]
    steps = [_as_step(purchase, statuses.get(purchase.id)) for purchase in charged] + added
    stated = None if declared is None else dict(declared)
    record = parse_record(
        {"format": FORMAT, "run_id": run_id_of(run), "declared_total": stated, "steps": steps}
    )
    if declared is None:
        summed = total(price_step(step, assets) for step in record.steps)
        record = record.model_copy(update={"declared_total": summed, "declared_by": "ledger"})
    return record, charged


def _as_step(purchase: Purchase, status: str | None) -> dict[str, Any]:
    most_signed = max(purchase.terms)[0] if purchase.metered else 0
    return {
        "id": purchase.id,
        "task_key": purchase.task,
        # The query string is left out, since it may hold what a third party should not see.
        "description": purchase.to_payment().endpoint[:1000],
        "started_at": utc(purchase.created_at),
        "amount": from_atomic(int(purchase.amount), purchase.decimals),
        "ceiling": from_atomic(most_signed, purchase.decimals) if purchase.metered else None,
        "currency": currency_of(purchase.symbol, purchase.testnet),
        "usage": {"requests": 1},
        "price": {"source": "PS-2"},
        "settlement": {
            "network": purchase.network,
            "asset": purchase.asset,
            "payer": purchase.payer,
            "pay_to": purchase.pay_to,
            "amount": purchase.amount,
            # The transaction would contradict a ceiling, which is not a claim of what was charged.
            "transaction": None if purchase.is_at_ceiling else _transaction(purchase),
            "memo": purchase.memo,
            "challenge_memo": _sellers_memo(purchase),
            "chain_status": _chain_status(purchase, status),
        },
    }


def _chain_status(purchase: Purchase, status: str | None) -> str | None:
    if purchase.is_at_ceiling:
        return AT_CEILING
    return "landed" if purchase.confirmed else status


def _transaction(purchase: Purchase) -> str | None:
    """Returns the receipt's transaction id only if it is well formed.

    Otherwise a seller could make the whole record malformed with one bad receipt.
    """
    hint = (purchase.tx or "").strip()
    is_id = is_solana_signature(hint) if family_of(purchase.network) == SOLANA else is_word(hint)
    return hint if is_id else None


def _sellers_memo(purchase: Purchase) -> str | None:
    """Returns the memo if the seller chose it, and None if we did.

    Our own memos end with the start of the purchase's nonce, which no seller can guess.
    """
    own_nonce = purchase.nonce.removeprefix("0x")[: 2 * NONCE_BYTES]
    return None if (purchase.memo or "").endswith(own_nonce) else purchase.memo
