"""Signs and verifies reports. The report key is in the state folder, and holds no money."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from guard402.io.folders import state_folder
from guard402.io.input_files import File, read_document
from guard402.io.private_files import create_private
from guard402.model.errors import InputError
from guard402.reports.exact_json import load_exact
from guard402.reports.signing import KeySet, ReportKey, Verification, read_key_set, verify

_SEED_BYTES = 32


def sign_report(report: Mapping[str, Any]) -> dict[str, Any]:
    """Signs a report with this machine's report key, which is created on first use.

    Args:
        report: A report's JSON, as its `to_json` returns it.

    Returns:
        A copy of the report, with `kid` and `signature` added.

    Raises:
        InputError: The key file is unreadable or damaged.
    """
    return _own_key().sign(report)


def report_keys() -> dict[str, Any]:
    """Exports the public half of the report key, which is created on first use.

    Returns:
        A JSON Web Key Set (JWKS), for whoever will verify your reports.

    Raises:
        InputError: The key file is unreadable or damaged.
    """
    return {"keys": [_own_key().jwk]}


def verify_report(
    report: File | Mapping[str, Any], keys: File | Mapping[str, Any] | None = None
) -> Verification:
    """Checks a report's signature. A key inside the report is never trusted.

    Args:
        report: The path of a signed report, or its parsed JSON.
        keys: The path or the JSON of the JWKS to trust. The default is this machine's report key.

    Returns:
        A result that is true only if the signature is valid.

    Raises:
        InputError: A file is unreadable, or the key set is unusable.
    """
    trusted = load_key_set(keys) if keys is not None else own_key_set()
    return verify(report if isinstance(report, Mapping) else read_document(report), trusted)


def own_key_set() -> KeySet:
    """Returns our own key, or none if nothing was signed here. Verifying must not create one."""
    return load_key_set(report_keys()) if os.path.lexists(_key_file()) else []


def load_key_set(keys: File | Mapping[str, Any]) -> KeySet:
    source = dict(keys) if isinstance(keys, Mapping) else read_document(keys)
    try:
        return read_key_set(load_exact(source, str) if isinstance(source, bytes) else source)
    except ValueError as error:
        fix = "The signer can print theirs with: guard402 verify --export-keys"
        raise InputError("bad_keys", f"Cannot use the key set: {error}.", fix) from None


def _key_file() -> Path:
    return state_folder() / "report.key"


def _own_key() -> ReportKey:
    path = _key_file()
    if not os.path.lexists(path):
        with suppress(FileExistsError):  # If another process was first, we use its key.
            create_private(path, secrets.token_hex(_SEED_BYTES) + "\n")
    text = read_document(path)
    with suppress(ValueError):
        if len(seed := bytes.fromhex(text.decode("utf-8-sig"))) == _SEED_BYTES:
            return ReportKey(seed)
    fix = "Restore it from a backup, or move it away to sign with a new key."
    raise InputError("bad_report_key", f"{path}: The report key is damaged.", fix)
