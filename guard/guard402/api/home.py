"""Where guard402 keeps things. Never the working directory, which the agent may control."""

import os
from pathlib import Path

import platformdirs

from guard402.store import open_store
from guard402.store.ledger import SqlStore

StoreLocation = str | os.PathLike[str] | None  # None is the user's own store


def state_folder() -> Path:
    return _home() or platformdirs.user_state_path("guard402", appauthor=False)


def config_folder() -> Path:
    return _home() or platformdirs.user_config_path("guard402", appauthor=False)


def store_at(location: StoreLocation) -> SqlStore:
    return open_store(location or state_folder() / "ledger.sqlite3")


def _home() -> Path | None:
    home = os.environ.get("GUARD402_HOME", "").strip()
    return Path(home).expanduser().absolute() if home else None
