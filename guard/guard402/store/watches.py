"""The `watches` table."""

import json

from guard402.checks.watching import Watched
from guard402.protocol.encoding import dump_json
from guard402.store.sql import Table


class Watches(Table):
    def get(self, request: str) -> Watched:
        state = self._value("SELECT state FROM watches WHERE request = ?", request)
        return Watched(**json.loads(state)) if state else Watched()

    def put(self, request: str, state: Watched) -> None:
        self._run(
            "INSERT INTO watches (request, state) VALUES (?, ?)"
            " ON CONFLICT (request) DO UPDATE SET state = excluded.state",
            *(request, dump_json(state._asdict())),
        )
