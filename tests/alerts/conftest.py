import json

import pytest

from tests import stalls
from tests.alerts.receivers import Hook

stall = stalls.stall


@pytest.fixture
def hook(stall):
    return Hook(stall)


@pytest.fixture
def configure(home, store):
    def write(name="config.toml", **sinks):
        home.mkdir(exist_ok=True)
        lines = [f"store = {json.dumps(store)}"]
        lines += [f"alerts.{key} = {json.dumps(value)}" for key, value in sinks.items()]
        (home / name).write_text("\n".join(lines))
        return home / name

    return write
