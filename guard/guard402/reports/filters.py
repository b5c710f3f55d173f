"""The period and the host that a listing or a report is narrowed to."""

import ipaddress
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

import httpx

from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.request import describe_request
from guard402.model.text import quoted
from guard402.model.times import utc
from guard402.reports.dates import When, read_span
from guard402.store.selection import Selection


@dataclass(frozen=True, slots=True)
class Period(JsonForm):
    """The time that a report covers.

    Attributes:
        since: Its first moment, or None if it has no start.
        until: The first moment after it, or None if it has no end.
        time_zone: The zone in which its days are counted, such as "IST (UTC+05:30)".
    """

    since: datetime | None
    until: datetime | None
    time_zone: str


def period_of(which: Selection) -> Period:
    since, until = (None if end is None else utc(end) for end in (which.since, which.until))
    return Period(since, until, _time_zone())


def describe_period(period: Period) -> str:
    """Such as "From 2026-11-01 00:00 to 2026-12-01 00:00. Time zone: UTC."."""
    since, until = (end and _local_time(end) for end in (period.since, period.until))
    if since:
        ends = f"From {since} to {until}" if until else f"Since {since}"
    else:
        ends = f"Before {until}" if until else "All time"
    return f"{ends}. Time zone: {period.time_zone}."


def _local_time(moment: datetime) -> str:
    """An hour comes twice when the clocks go back, and then the zone's name says which it is."""
    local = datetime.fromtimestamp(moment.timestamp())
    comes_twice = local.replace(fold=0).timestamp() != local.replace(fold=1).timestamp()
    return f"{moment.astimezone():%Y-%m-%d %H:%M{' %Z' * comes_twice}}"


def _time_zone() -> str:
    """Names the zone that the C library really uses, which is UTC if TZ is misspelt."""
    seconds_west = dict.fromkeys((time.timezone, time.altzone))
    offsets = "/".join(str(timezone(timedelta(seconds=-west))) for west in seconds_west)
    names = "/".join(dict.fromkeys(time.tzname[: len(seconds_west)]))
    # Some zones have only a number for a name, such as "+0545".
    return f"{names} ({offsets})" if names[:1].isalpha() and offsets != "UTC" else offsets


def read_period(since: When | None, until: When | None, now: float) -> Selection:
    """A day or a month counts from its start as `since`, and to its end as `until`."""
    start = None if since is None else read_span("since", since, now).start
    last = None if until is None else read_span("until", until, now, not_before=start)
    if start is not None and last is not None and start >= last.end and start > last.start:
        message = f"since {quoted(str(since))} is after until {quoted(str(until))}."
        raise InputError("bad_date", message, "Put the earlier one in since.")
    return Selection(since=start, until=None if last is None else last.end)


def read_host(host_or_url: str) -> str:
    """The host as the ledger spells it: in lower case and ASCII, with no port."""
    text = str(host_or_url).strip()
    with suppress(ValueError):
        return str(ipaddress.IPv6Address(text))
    with suppress(ValueError, httpx.InvalidURL):
        url = httpx.URL(text if "://" in text else f"https://{text}")
        host = describe_request("GET", str(url)).host
        if host and "*" not in host:
            return host
    message = f"{quoted(host_or_url)} is not one host."
    raise InputError("bad_url", message, "Name a host, such as api.example.com, or a URL.")
