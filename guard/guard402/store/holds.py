"""The `holds` table: payments that wait for a person, and that person's answers."""

import json
from decimal import Decimal
from typing import Any

from guard402.model import limits
from guard402.model.encoding import dump_json
from guard402.model.findings import Finding
from guard402.model.request import RequestFacts
from guard402.purchase.decision import Decision
from guard402.purchase.ledger import Hold
from guard402.store.sql import Table, key_of, placeholders

_COLUMNS = ", ".join(Hold._fields).replace("origin", "origin_url")
_WAITING = "approved = 0 AND denied = 0"


class Holds(Table):
    def waiting(self) -> list[Hold]:
        return self._where(_WAITING)

    def count_waiting(self) -> int:
        return int(self._value(f"SELECT COUNT(*) FROM holds WHERE {_WAITING}") or 0)

    def page(self, count: int, offset: int) -> list[Hold]:
        """Some of those that wait."""
        some = f"SELECT seq FROM holds WHERE {_WAITING} ORDER BY seq LIMIT ? OFFSET ?"
        return self._where(f"seq IN ({some})", count, offset)

    def standing(self) -> list[Hold]:
        """Those that wait, and the answers that have not run out."""
        return self._where("1 = 1")

    def with_id(self, hold_id: str) -> Hold | None:
        return next(iter(self._where("id = ?", hold_id)), None)

    def of_request(self, request: RequestFacts, micros: int, payee: str) -> list[Hold]:
        return self._where(
            "request IN (?, ?) AND (agent = ?"
            f" OR (account = ? AND {_WAITING} AND (micros <> ? OR payee <> ?)))",
            *(*request.fingerprints, request.agent or "", request.account, micros, payee),
        )

    def add(self, hold: Hold) -> None:
        endpoint = key_of(hold.decision.endpoint)
        self._change("DELETE FROM holds WHERE answered_at <= ?", self._oldest_answer)
        self._require("NOT EXISTS (SELECT 1 FROM holds WHERE terms = ?)", hold.terms)
        self._change(
            f"INSERT INTO holds (endpoint, {_COLUMNS}) VALUES ({placeholders(len(hold) + 1)})",
            *(endpoint, *(hold._asdict() | {"decision": _saved(hold.decision)}).values()),
        )
        # One agent's loop must push out neither another agent's holds nor a person's answers.
        own = f"endpoint = ? AND agent = ? AND {_WAITING}"
        self._keep_latest(limits.HOLDS_PER_ENDPOINT, "holds", own, endpoint, hold.agent)

    def meet_again(self, hold: Hold) -> None:
        self._change_a_row(
            "UPDATE holds SET times_met = times_met + 1, met_at = ?, decision = ?,"
            f" fingerprint = ?, subject = ?, account = ? WHERE id = ? AND {_WAITING}",
            *(hold.met_at, _saved(hold.decision), hold.fingerprint, hold.subject, hold.account),
            hold.id,
        )

    def answer(self, hold_id: str, *, approved: bool) -> None:
        sql = "UPDATE holds SET approved = ?, denied = ?, answered_at = ? WHERE id = ?"
        self._change(sql, approved, not approved, self._now, hold_id)

    def remove(self, hold_id: str) -> None:
        self._change("DELETE FROM holds WHERE id = ?", hold_id)

    def remove_if_waiting(self, hold_id: str) -> None:
        self._change(f"DELETE FROM holds WHERE id = ? AND {_WAITING}", hold_id)

    def require_unchanged(self, hold: Hold) -> None:
        sql = "EXISTS (SELECT 1 FROM holds WHERE id = ? AND approved = ? AND denied = ?)"
        self._require(sql, hold.id, hold.approved, hold.denied)

    @property
    def _oldest_answer(self) -> float:
        return self._now - limits.DAY

    def _where(self, condition: str, *values: Any) -> list[Hold]:
        stands = "(answered_at IS NULL OR answered_at > ?)"
        sql = f"SELECT {_COLUMNS} FROM holds WHERE {condition} AND {stands} ORDER BY seq"
        holds = map(Hold._make, self._rows(sql, *values, self._oldest_answer))
        return [hold._replace(decision=_decision(hold.decision)) for hold in holds]


def _saved(decision: Decision) -> str:
    return dump_json(decision.to_json())


def _decision(text: Any) -> Decision:
    saved = json.loads(text)
    del saved["code"]
    old_usd = saved.get("old_usd")  # Format 4 has only the fields up to `pay_to`.
    parsed = {
        "findings": tuple(Finding(**finding) for finding in saved["findings"]),
        "amount": int(saved["amount"]),
        "usd": Decimal(saved["usd"]),
        "request": saved.get("request", saved["endpoint"]),
        "old_usd": old_usd and Decimal(old_usd),
        "old_pay_to": tuple(saved.get("old_pay_to", ())),
    }
    return Decision(**saved | parsed)
