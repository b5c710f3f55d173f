"""The tables that have a row for each step of a report."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from guard402.entry_points.formatting import Json, excerpt, network_name
from guard402_cli.reconciliation.layout import Badge, Section

# How an exported payment describes itself: "GET https://api.example.com/search".
_REQUEST = re.compile(r"(?:[A-Z]+ +)?\w+://(?:[^\s/?#\\]*@)?([^\s/?#\\@]+)(?:[/?#]\S*)?")
_CHAIN = {
    "contradicted": Badge("contradicted", "bad"),
    "could_not_check": Badge("could not check", "unsure"),
    "pending": Badge("not final yet", "unsure"),
    "not_checked": Badge("not checked", "plain"),
    "confirmed": Badge("confirmed", "good"),
}


def steps_section(steps: list[Json]) -> Section:
    """Trouble comes first, so that a table that is cut short still shows it."""
    rows = list(map(_row, sorted(steps, key=_trouble, reverse=True)))
    headings = ("Step", "Date (UTC)", "Seller", "Task", "Amount", "Chain", "Grade", "Detail")
    about = "Each seller and date is as the record gives it."
    return Section("Steps", about, headings=headings, rows=rows, numeric=["Amount"])


def transactions_section(steps: list[Json]) -> Section:
    rows = [
        (
            *(step["id"], network_name(claim["network"])),
            *map(claim.get, ("transaction", "payer", "pay_to", "memo")),
            _binding(step["settlement"]),
        )
        for step in steps
        if (claim := (step["settlement"] or {}).get("claim"))
    ]
    headings = ("Step", "Network", "Transaction", "Payer", "Payee", "Memo", "Binding")
    about = "As the record gives them, for you to look up."
    return Section("Transactions", about, headings=headings, rows=rows, page_only=True)


def _trouble(step: Json) -> tuple[bool, bool]:
    status = step["settlement"] and step["settlement"]["chain_check"]["status"]
    return status == "contradicted", status == "could_not_check"


def _row(step: Json) -> tuple[object, ...]:
    amount = step["amount"] and f"{step['amount']} {step['currency']}"
    if ceiling := step.get("ceiling"):
        amount = f"up to {amount}" if step["at_ceiling"] else f"{amount} (ceiling {ceiling})"
    settlement, description = step["settlement"], (step["description"] or "").strip()
    request = _REQUEST.fullmatch(description)
    seller = request[1].lower() if request else settlement and settlement["claim"]["pay_to"]
    pricing = " ".join(filter(None, (step["pricing"], step["price_source"])))
    details = [
        *(_findings(settlement) if settlement else ()),
        None if request else excerpt(description),
        None if pricing == "PRICED PS-2" else pricing,  # Every payment of ours is priced so.
    ]
    return (
        *(step["id"], _date(step), seller, step["task_key"], amount),
        settlement and _CHAIN[settlement["chain_check"]["status"]],
        settlement and settlement["status"],
        "; ".join(filter(None, details)) or None,
    )


def _date(step: Json) -> str | None:
    written: str | None = step.get("started_at") or step.get("ended_at")
    if written:
        with suppress(OverflowError):  # In UTC it would be before the year 1, or after 9999.
            return f"{datetime.fromisoformat(written).astimezone(UTC):%Y-%m-%d %H:%M}"
    return written


def _findings(settlement: Json) -> list[str | None]:
    check, own = settlement["chain_check"], settlement["claim"].get("chain_status")
    is_open = settlement["status"] == "UNVERIFIED" and check["status"] != "confirmed"
    adds_something = is_open and own not in (None, "unknown")
    return [check["why"], f"the record says: {own}" if adds_something else None]


def _binding(settlement: Json) -> str | None:
    if settlement["status"] != "ANCHORED":
        return None
    return f"{settlement['memo_form']}; {' '.join(settlement['conditions'])}; {settlement['s3']}"
