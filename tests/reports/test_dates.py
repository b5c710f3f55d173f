"""Dates as people type them, and days that are not 24 hours long."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from guard402 import InputError
from guard402.reports.filters import describe_period, period_of, read_host, read_period
from tests.reports.ledgers import book, in_zone, purchase

NOW = "2026-11-18T15:30+05:30"  # a Wednesday


def seconds(text):
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or timezone(timedelta(hours=5.5))).timestamp()


def period(since, until):
    with in_zone("Asia/Kolkata"):
        which = read_period(since, until, seconds(NOW))
    return which.since, which.until


SPANS = {
    ("2026-11-01", "2026-11-02"): [
        *("2026-11-01", " 2026/11/1 ", "20261101", "nov 1", "1 Nov", "November 1st, 2026"),
        *("1-Nov-2026", date(2026, 11, 1)),
    ],
    ("2026-11-01", "2026-12-01"): ["2026-11", "11/2026", "nov", "NOV 2026", "this month"],
    ("2026-10-01", "2026-11-01"): ["last month", "Last\u00a0 Month", "last-month", "oct."],
    ("2025-12-03", "2025-12-04"): ["dec 3"],
    ("2024-02-29", "2024-03-01"): ["feb 29"],
    ("2026-04-13", "2026-04-14"): ["13/04/2026", "04/13/2026", "13.4.2026"],
    ("2026-04-04", "2026-04-05"): ["04/04/2026"],
    ("2025-01-01", "2026-01-01"): ["2025", "last year"],
    ("2026-11-18", "2026-11-19"): ["today", "wednesday"],
    ("2026-11-17", "2026-11-18"): ["Yesterday", "tue", "last tuesday"],
    ("2026-11-11", "2026-11-12"): ["last wednesday"],
    ("2026-10-01", "2027-01-01"): ["this quarter"],
    ("2026-07-01", "2026-10-01"): ["last quarter"],
    ("2026-11-09", "2026-11-16"): ["last week"],
}
MOMENTS = {
    "2026-11-01T14:00": [
        *("2026-11-01 14:00", "2026-11-01T14:00:00.000", "nov 1 2pm", "nov 1 at 2:00 PM"),
        *("2026-11-01T08:30Z", "2026-11-01 08:30 UTC", "2026-11-01T03:30-0500"),
        *("2026-11-01T09:30:00+01:00", datetime(2026, 11, 1, 8, 30, tzinfo=UTC)),
        datetime(2026, 11, 1, 14),
    ],
    "2026-11-11T15:30": ["7d", "7D", "1w", "7 days ago", "last 7 days", "-7d", "a week ago"],
    "2026-10-18T15:30": ["1mo", "a month ago", "past month"],
    "2026-11-18T14:30": ["an hour ago", "last hour", "past hour"],
    "2026-11-17T15:30": ["24h", "24 hours", "yesterday 15:30"],
    "2026-11-18T00:05": ["0:05", "12:05am"],
    "2026-11-18T14:00": ["90min", "1.5h"],
    "2025-11-18T15:30": ["12mo", "1y"],
    NOW: ["now"],
}


def test_each_spelling_names_its_span():
    for (start, end), spellings in (SPANS | {(at, at): s for at, s in MOMENTS.items()}).items():
        for text in spellings:
            read = period(text, None)[0], period(None, text)[1]
            assert read == (seconds(start), seconds(end)), text


def test_an_until_with_no_year_follows_its_since():
    assert period("nov 10", "nov 30") == (seconds("2026-11-10"), seconds("2026-12-01"))
    assert period("dec", "jan") == (seconds("2025-12-01"), seconds("2026-02-01"))
    assert period("monday", "friday") == (seconds("2026-11-16"), seconds("2026-11-21"))
    assert period("nov 1", "friday") == (seconds("2026-11-01"), seconds("2026-11-14"))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("03/04/2026", "day first and some the month. Write 2026-03-04 or 2026-04-03"),
        ("03/04/26", "ambiguous"),
        ("3m", "minutes or months"),
    ],
)
def test_an_ambiguous_date_says_why(text, why):
    with pytest.raises(InputError, match=why):
        period(text, None)


def test_what_is_no_date_is_an_error_that_shows_the_forms():
    wrong = ["", "soon", "2026-13", "2026-02-30", "feb 30", "31/31/2026", "2026-11-01 25:00", "7"]
    wrong += ["2026-11 14:00", "13pm", "9" * 50 + "d", "9999", "0000", "1.5mo", "x" * 10**6, 17]
    for text in wrong:
        with pytest.raises(InputError, match=r"until .* is not a date.\n.*2026-11-01"):
            period(None, text)


def test_ends_in_the_wrong_order_are_an_error():
    with pytest.raises(InputError, match="is after until"):
        period("today", "yesterday")


@pytest.mark.parametrize(
    ("zone", "day", "starts", "hours", "stated"),
    [
        ("Europe/Berlin", "2026-10-25", "2026-10-24T22:00Z", 25, "CET/CEST (UTC+01:00/UTC+02:00)"),
        ("America/St_Johns", "2026-03-08", "2026-03-08T03:30Z", 23, "UTC-03:30/UTC-02:30"),
        ("America/Santiago", "2026-09-06", "2026-09-06T04:00Z", 23, "UTC-04:00"),  # no midnight
        ("Australia/Lord_Howe", "2026-04-05", "2026-04-04T13:00Z", 24.5, "UTC+10:30"),
        ("Asia/Kathmandu", "2026-11-01", "2026-10-31T18:15Z", 24, "UTC+05:45"),
    ],
)
def test_a_day_runs_from_its_own_midnight_to_the_next(guard, zone, day, starts, hours, stated):
    start, end = seconds(starts), seconds(starts) + hours * 3600
    times = (start - 0.001, start, end - 0.001, end)
    book(guard, *(purchase(at, 10**n) for n, at in enumerate(times)))
    with in_zone(zone):
        days, that_day = guard.spend("day"), guard.spend("month", since=day, until=day)
    assert [row.spent * 10**6 for row in days.rows] == [1, 110, 1000]
    assert (days.rows[1].key, that_day.rows[0].key) == (day, day[:7])
    assert that_day.totals.spent * 10**6 == 110
    assert stated in days.time_zone


def test_a_time_that_comes_twice_is_the_first_and_its_period_says_which():
    with in_zone("Europe/Berlin"):
        which = read_period("2026-10-25 02:30", "2026-10-25 02:30+01:00", seconds(NOW))
        stated = describe_period(period_of(which))
    assert (which.since, which.until) == (seconds("2026-10-25T00:30Z"), which.since + 3600)
    assert stated.startswith("From 2026-10-25 02:30 CEST to 2026-10-25 02:30 CET.")


def test_a_host_is_read_however_it_is_written():
    for text in ("API.Example.com", " api.example.com. ", "HTTPS://me@Api.example.com:8443/a?b"):
        assert read_host(text) == "api.example.com"
    assert [
        read_host(text) for text in ("::1", "[::1]:80", "Bücher.example/x", "mcp://Tools/a")
    ] == [*("::1", "::1", "xn--bcher-kva.example", "tools")]
    for text in ("", "https://", "*.example.com", "a:b"):
        with pytest.raises(InputError, match="is not one host"):
            read_host(text)
