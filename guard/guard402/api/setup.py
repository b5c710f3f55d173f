"""A first config and a first key. Nothing that exists is changed."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guard402.api import keys
from guard402.api.config import ConfigPath, config_path, load_config, wallet_addresses
from guard402.api.json_fields import json_fields
from guard402.api.private_files import create_private
from guard402.protocol.errors import InputError
from guard402.protocol.networks import EVM
from guard402.signers.evm import EvmSigner

_TEMPLATE = Path(__file__).with_name("config.template.toml")


@dataclass(frozen=True, slots=True)
class Setup:
    config: Path
    config_created: bool
    keystore: Path | None  # None when the key is only in the environment
    keystore_created: bool
    address: str  # the one that pays
    key_from_environment: bool

    def to_json(self) -> dict[str, Any]:
        return json_fields(self)


def set_up(path: ConfigPath = None, key: str | None = None) -> Setup:
    """Saves `key` in the keystore, or a new key if the user has none."""
    file = config_path(path)
    config_created = create_config(file)
    keystore = load_config(file).keystore_path
    from_environment = EVM in keys.environment_signers()
    exists = os.path.lexists(keystore)
    if exists and key is not None:
        _require_same_key(keystore, key)
    created = not exists and (key is not None or not from_environment)
    if created:
        keys.create_keystore(keystore, secrets.token_hex(32) if key is None else key)
    return Setup(
        config=file,
        config_created=config_created,
        keystore=keystore if exists or created else None,
        keystore_created=created,
        address=wallet_addresses(file)[EVM],
        key_from_environment=from_environment,
    )


def create_config(file: Path) -> bool:
    if os.path.lexists(file):
        return False
    create_private(file, _TEMPLATE.read_text(encoding="utf-8"))
    return True


def _require_same_key(keystore: Path, key: str) -> None:
    address = keys.keystore_address(keystore)
    if address != EvmSigner.from_key(key).address:
        raise InputError(
            "keystore_exists",
            f"{keystore} holds the key of {address}, and a key is never overwritten.",
            "Move that file away, or set another `keystore` in the config.",
        )
