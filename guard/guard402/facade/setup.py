"""The work of `guard402 init`: a first config, key and store. No key or setting is overwritten."""

import json
import os
import secrets
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from guard402.facade import keys
from guard402.facade.config import (
    ConfigPath,
    config_path,
    load_config,
    read_config,
    wallet_addresses,
)
from guard402.facade.environment import store_in_environment
from guard402.io.input_files import read_settings
from guard402.io.private_files import create_private, replace_private
from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.networks import EVM
from guard402.schemes.evm.wallet import EvmSigner
from guard402.store import is_postgres, open_store

_TEMPLATE = Path(__file__).with_name("config.template.toml")


@dataclass(frozen=True, slots=True)
class Setup(JsonForm):
    """What `set_up` found and created."""

    config: Path
    config_created: bool
    keystore: Path | None  # None when the key is only in the environment
    keystore_created: bool
    address: str  # the address that pays
    key_from_environment: bool


def set_up(path: ConfigPath = None, key: str | None = None) -> Setup:
    """Creates the config and the keystore if they are missing.

    The keystore gets `key`, or a new key if the user has none. Raises InputError if the keystore
    already holds another key.
    """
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
    """Writes the template unless the file exists, and returns whether it did."""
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


@dataclass(frozen=True, slots=True)
class StoreSetup(JsonForm):
    """What `set_up_store` did."""

    config: Path
    in_config: bool  # False if the config names another store, which is left as it is
    copied: dict[str, int]  # rows, by table
    overridden: bool  # GUARD402_STORE names another store, and wins over the config
    has_key: bool  # False if there was no passphrase to make one with
    keystore: Path | None  # This and `address` are None unless a key was made or imported.
    keystore_created: bool
    address: str | None


def set_up_store(
    path: ConfigPath, url: str, source: Path | None, key: str | None = None
) -> StoreSetup:
    """Creates the PostgreSQL schema, copies `source` into it, and then names it in the config.

    It saves `key` as `set_up` does, or a new key on a machine that has none.
    """
    if not is_postgres(url):
        raise InputError("bad_setting", "--store takes a postgresql:// URL.")
    overridden = store_in_environment() not in (None, url)
    with closing(open_store(url)) as store:
        from guard402.store.postgres.importing import import_store

        store.connect()
        copied = import_store(source, store) if source else {}
    file = config_path(path)
    create_config(file)
    configured = read_config(file).store
    if configured is None:
        text = f"store = {json.dumps(url)}\n\n{read_settings(file, 'config')}"
        replace_private(file.resolve(), text)  # The URL may hold a password.
    if key is not None:
        saved: Setup | None = set_up(file, key)
    else:
        saved = None if _has_key(file) else _first_key(file)
    return StoreSetup(
        config=file,
        in_config=configured in (None, url),
        copied=copied,
        overridden=overridden,
        has_key=_has_key(file),
        keystore=saved.keystore if saved else None,
        keystore_created=saved is not None and saved.keystore_created,
        address=saved.address if saved else None,
    )


def _has_key(file: Path) -> bool:
    """A Solana key counts: beside a new keystore, its programs would need a passphrase."""
    config = read_config(file)
    on_disk = config.solana_key_file or os.path.lexists(config.keystore_path)
    return bool(on_disk or keys.environment_signers())


def _first_key(file: Path) -> Setup | None:
    try:
        return set_up(file)
    except InputError as error:
        if error.code != "no_passphrase":
            raise
        return None  # A script that only prepares the database has none, and must not fail.
