"""The logic of `guard402 verify`: checks a saved report or receipt, or fetches one by its id."""

from pathlib import Path

from guard402.facade.guard import Guard
from guard402.opinions.receipts import verify_receipt, verify_signed
from guard402.opinions.services.agent import RECEIPT_ID
from guard402.reports.signing import Verification


def verify_file_or_id(name: Path, keys: Path | None, config: Path | None) -> Verification:
    """Fetches a receipt only if `name` looks like a receipt's id and no such file exists."""
    if name.exists() or not RECEIPT_ID.fullmatch(str(name).strip().lower()):
        return verify_signed(name, keys)
    with Guard.from_config(config, signers=()) as guard:
        return verify_receipt(guard, str(name), keys)
