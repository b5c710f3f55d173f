"""Reconciles a run record, or a run in the ledger, against the chain."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from guard402.api.input_files import File, read_document
from guard402.api.run import Progress
from guard402.api.run_records import Declared, export_run
from guard402.audit.reconcile.anchoring import grade_steps, transaction_of
from guard402.audit.reconcile.evidence import Sighting, TransactionId
from guard402.audit.reconcile.precheck import Precheck, build_precheck
from guard402.audit.reconcile.pricing import Line, price_step
from guard402.audit.reconcile.reading import parse_record
from guard402.audit.reconcile.record import RunRecord
from guard402.audit.reconcile.report import Reconciliation, build_report
from guard402.chains.solana_transfers import read_transactions
from guard402.checks.policy import asset_table

if TYPE_CHECKING:
    from guard402.api.guard import Guard


def reconcile(
    record: File | Mapping[str, Any], guard: "Guard", *, on_progress: Progress = None
) -> Reconciliation:
    """Reads the chain through the guard's RPCs, and calls `on_progress(done, total)`. Blocks."""
    return Audit(guard, on_progress).report(_load(record))


def precheck(record: File | Mapping[str, Any], guard: "Guard") -> Precheck:
    """Asks no RPC. Raises InputError if the record is malformed."""
    loaded, assets = _load(record), asset_table(guard.policy)
    return build_precheck(loaded, [price_step(step, assets) for step in loaded.steps])


def _load(record: File | Mapping[str, Any]) -> RunRecord:
    return parse_record(record if isinstance(record, Mapping) else read_document(record))


class Audit:
    """One look at the chain, in which no transaction is read twice."""

    def __init__(self, guard: "Guard", on_progress: Progress) -> None:
        self._guard = guard
        self._assets = asset_table(guard.policy)
        self._on_progress = on_progress or (lambda done, total: None)
        self._evidence: dict[TransactionId, Sighting] = {}
        self._done = self._total = 0

    def report(self, record: RunRecord) -> Reconciliation:
        return build_report(record, self._read(record), self._evidence, time.time())

    def export(self, run: str, declared: Declared, *, check_chain: bool = True) -> RunRecord:
        store = self._guard._store
        record, purchases = export_run(store, self._assets, run, declared, {})
        unconfirmed = [purchase.id for purchase in purchases if not purchase.confirmed]
        if not (check_chain and unconfirmed):
            return record
        # Most receipts are true, and batches show that. Only the others are searched for.
        grades = grade_steps(run, self._read(record), self._evidence)
        statuses = {key: "landed" for key in unconfirmed if grades[key].is_resolved}
        self._total += len(unconfirmed) - len(statuses)
        for payment_id in unconfirmed:
            if payment_id not in statuses:
                statuses[payment_id] = self._guard.status(payment_id).status
                self._advance(1)
        return export_run(store, self._assets, run, declared, statuses)[0]

    def _read(self, record: RunRecord) -> list[Line]:
        lines = [price_step(step, self._assets) for step in record.steps]
        wanted: dict[str, list[str]] = defaultdict(list)
        for transaction in dict.fromkeys(map(transaction_of, lines)):
            if transaction and transaction not in self._evidence:
                wanted[transaction.network].append(transaction.signature)
                self._total += 1
        for network, signatures in wanted.items():
            found = read_transactions(self._guard._rpcs, network, signatures, self._advance)
            self._evidence |= {TransactionId(network, key): seen for key, seen in found.items()}
        return lines

    def _advance(self, count: int) -> None:
        self._done += count
        self._on_progress(self._done, self._total)
