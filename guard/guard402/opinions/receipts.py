"""Verifies 402xAgent's receipts, which are signed as our reports are."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from guard402.io.input_files import File, read_document
from guard402.opinions.services.agent import PUBLISHED_KEY, AgentClient
from guard402.opinions.services.client import FeePayer
from guard402.reports.report_keys import load_key_set, own_key_set, verify_report
from guard402.reports.signing import Verification, read_key_set, verify

_PUBLISHED = {"keys": [PUBLISHED_KEY]}


def verify_signed(file: File | Mapping[str, Any], keys: File | None = None) -> Verification:
    """Verifies a report or a receipt. Without `keys`, it trusts our key and 402xAgent's."""
    if keys is not None:
        return verify_report(file, keys)
    trusted = [*own_key_set(), *load_key_set(_PUBLISHED)]
    return verify(file if isinstance(file, Mapping) else read_document(file), trusted)


def verify_receipt(guard: FeePayer, receipt_id: str, keys: File | None = None) -> Verification:
    """Fetches a receipt and verifies it. Without `keys`, it also fetches any newer key."""
    client, trusted = AgentClient(guard), load_key_set(keys or _PUBLISHED)
    receipt = client.receipt(receipt_id).content
    verification = verify(receipt, trusted)
    if keys is None and verification.reason == "unknown_key":
        with suppress(ValueError):
            return verify(receipt, read_key_set(client.keys().raw))
    return verification
