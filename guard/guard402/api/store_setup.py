"""Moves a machine to a PostgreSQL store."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from guard402.api.config import ConfigPath, config_path, load_config
from guard402.api.input_files import read_settings
from guard402.api.json_fields import json_fields
from guard402.api.private_files import replace_private
from guard402.api.setup import create_config
from guard402.protocol.errors import InputError
from guard402.store import is_postgres, open_store


@dataclass(frozen=True, slots=True)
class StoreSetup:
    config: Path
    in_config: bool  # False if the config names another store, which is left as it is
    copied: dict[str, int]  # rows, by table

    def to_json(self) -> dict[str, Any]:
        return json_fields(self)


def set_up_store(path: ConfigPath, url: str, source: Path | None) -> StoreSetup:
    """Makes the schema, copies `source` into it, and only then points the config at it."""
    if not is_postgres(url):
        raise InputError("bad_setting", "--store takes a postgresql:// URL.")
    with closing(open_store(url)) as store:
        from guard402.store.postgres.importing import import_store

        store.transact(lambda ledger: None)
        copied = import_store(source, store) if source else {}
    file = config_path(path)
    create_config(file)
    configured = load_config(file).store
    if configured is None:
        text = f"store = {json.dumps(url)}\n\n{read_settings(file, 'config')}"
        replace_private(file.resolve(), text)  # The URL may hold a password.
    return StoreSetup(file, configured in (None, url), copied)
