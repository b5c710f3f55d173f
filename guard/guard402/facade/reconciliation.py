"""The public `reconcile` and `precheck`, which take a run record."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from guard402.io.input_files import File, read_document
from guard402.model.progress import Progress
from guard402.policy.settings import asset_table
from guard402.reports.reconcile.precheck import Precheck, build_precheck
from guard402.reports.reconcile.pricing import price_step
from guard402.reports.reconcile.record import RunRecord, parse_record
from guard402.reports.reconcile.report import Reconciliation

if TYPE_CHECKING:
    from guard402.facade.guard import Guard


def reconcile(
    record: File | Mapping[str, Any], guard: "Guard", *, on_progress: Progress = None
) -> Reconciliation:
    """Checks a run record's totals, and compares its payments with the chain. Blocks.

    A payment that no RPC could read leaves the outcome undetermined, and raises no error.

    Args:
        record: The path of a run record, or its parsed JSON.
        guard: Supplies the RPCs and the known tokens.
        on_progress: Called with `(done, total)` as transactions are read.

    Returns:
        The report.

    Raises:
        InputError: The record is unreadable or malformed.
    """
    return guard._books.audit(on_progress).report(_load(record))


def precheck(record: File | Mapping[str, Any], guard: "Guard") -> Precheck:
    """Validates a run record without asking any RPC.

    Args:
        record: The path of a run record, or its parsed JSON.
        guard: Supplies the known tokens.

    Returns:
        Which parts of a report the record can support.

    Raises:
        InputError: The record is unreadable or malformed.
    """
    loaded, assets = _load(record), asset_table(guard.policy)
    return build_precheck(loaded, [price_step(step, assets) for step in loaded.steps])


def _load(record: File | Mapping[str, Any]) -> RunRecord:
    return parse_record(record if isinstance(record, Mapping) else read_document(record))
