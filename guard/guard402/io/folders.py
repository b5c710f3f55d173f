"""The folders that guard402 keeps its files in.

It never uses the working directory, because the agent may control that.
"""

import os
from pathlib import Path

import platformdirs


def state_folder() -> Path:
    return _home() or platformdirs.user_state_path("guard402", appauthor=False)


def config_folder() -> Path:
    return _home() or platformdirs.user_config_path("guard402", appauthor=False)


def _home() -> Path | None:
    home = os.environ.get("GUARD402_HOME", "").strip()
    return Path(home).expanduser().absolute() if home else None
