"""Dates and times as people type them, in this machine's time zone.

Each names a span: "2026-11" is all of November, and "14:00" is a span of no length.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from guard402.model.errors import InputError
from guard402.model.limits import DAY
from guard402.model.text import quoted

_FORMS = (
    "Write it like 2026-11-01, 2026-11, 2026-11-01 14:00, 2026-11-01T14:00Z, nov 3, today, "
    "yesterday, last month, 7d or 24h."
)
_LONGEST_TEXT = 100
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_MONTHS_IN = dict.fromkeys(("mo", "month", "months"), 1) | dict.fromkeys(("y", "year", "years"), 12)

_AGO = re.compile(r"(?:last |past |-)?(\d+(?:\.\d+)?) ?([a-z]+)(?: ago)?")
# "Last month" is the calendar's, and "past month" runs up to now.
_ONE = re.compile(r"^(?:an?|past|last(?= hour$)) (?=[a-z])")
_CLOCK = re.compile(
    r"(?:^|(?<=\d)t| at | )(\d{1,2}(?::\d\d){1,2}(?:\.\d+)?|\d{1,2}(?= ?[ap]m)) ?([ap]m)?"
    r" ?(z|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?|utc|gmt)?$"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?))?)?|(\d{4})(\d\d)(\d\d)")
_MONTH_AND_YEAR = re.compile(r"(\d\d?)[-/.](\d{4})")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_NO_FULL_YEAR = re.compile(r"\d\d?([-/.]\d\d?){1,2}")
_NAMED_MONTH = re.compile(
    r"(?:(\d\d?)(?:st|nd|rd|th)?[ -]?)?([a-z]{3,9})\.?"
    r"(?:[ -]?(\d\d?)(?:st|nd|rd|th)?(?!\d))?(?:[ -]?(\d{4}))?"
)

When = str | date | datetime


class Span(NamedTuple):
    """In Unix seconds. `end` is the first moment after it."""

    start: float
    end: float


class _Days(NamedTuple):
    first: date
    after: date


class _Ambiguous(ValueError):
    """Its message says why, as the end of a sentence."""


def read_span(name: str, when: When, now: float, not_before: float | None = None) -> Span:
    """A date with no year is the latest that has begun, or the first that ends after `not_before`.

    `name` is what an error calls the argument.
    """
    try:
        text = when.isoformat() if isinstance(when, date) else when
        if not isinstance(text, str) or len(text) > _LONGEST_TEXT:
            raise ValueError
        span = _span(" ".join(text.lower().replace(",", " ").split()), now, not_before)
        for moment in span:
            datetime.fromtimestamp(moment).astimezone()  # A report must be able to print it.
        return span
    except _Ambiguous as why:
        raise InputError("bad_date", f"{name} {quoted(when)} {why}") from None
    except (ValueError, OverflowError, OSError):
        raise InputError("bad_date", f"{name} {quoted(when)} is not a date.", _FORMS) from None


def _span(text: str, now: float, not_before: float | None) -> Span:
    if (moment := _time_ago(text, now)) is not None:
        return Span(moment, moment)
    clock = _CLOCK.search(text)
    words = text[: clock.start()] or "today" if clock else text
    today = date.fromtimestamp(now)
    earliest = None if not_before is None else date.fromtimestamp(not_before)
    days = _relative(words, today, earliest) or _numeric(words) or _named(words, today, earliest)
    if clock is None:
        # Each midnight is placed by itself, since a day may have 23 or 25 hours.
        return Span(*(datetime.combine(day, time()).timestamp() for day in days))
    if days != _day(days.first):
        raise ValueError
    moment = datetime.combine(days.first, _time_of_day(*clock.groups())).timestamp()
    return Span(moment, moment)


def _time_ago(text: str, now: float) -> float | None:
    if text == "now":
        return now
    match = _AGO.fullmatch(_ONE.sub("1", text))
    count, unit = match.groups() if match else ("", "")
    if unit == "m":
        raise _Ambiguous(f"could be minutes or months. Write {count}min or {count}mo.")
    if unit in _MONTHS_IN:
        local = datetime.fromtimestamp(now)
        month = _month(local.year, local.month - int(count) * _MONTHS_IN[unit])
        day = month.first.replace(day=min(local.day, (month.after - month.first).days))
        return datetime.combine(day, local.time()).timestamp()
    return now - float(count) * _SECONDS[unit] if unit in _SECONDS else None


def _time_of_day(digits: str, half: str | None, zone: str | None) -> time:
    hour, colon, rest = digits.partition(":")
    if half and not 1 <= int(hour) <= 12:
        raise ValueError
    hours = int(hour) % 12 + (12 if half == "pm" else 0) if half else int(hour)
    offset = "" if zone is None else zone.lstrip("utcgmz") or "Z"
    return time.fromisoformat(f"{hours:02}{colon}{rest}{offset}")


def _relative(words: str, today: date, earliest: date | None) -> _Days | None:
    if words in ("yesterday", "today", "tomorrow"):
        return _day(today + timedelta({"yesterday": -1, "today": 0, "tomorrow": 1}[words]))
    if weekday := _number_of(words, _WEEKDAYS):
        day = _latest(weekday, today)
        return _day(day + timedelta(7) if earliest and day < earliest else day)
    if weekday := _number_of(words.removeprefix("last "), _WEEKDAYS):
        return _day(_latest(weekday, today - timedelta(1)))
    match = re.fullmatch(r"(this|last)[ _-](week|month|quarter|year)", words)
    if match is None:
        return None
    back = int(match[1] == "last")
    if match[2] == "week":
        monday = today - timedelta(today.weekday() + 7 * back)
        return _Days(monday, monday + timedelta(7))
    if match[2] == "month":
        return _month(today.year, today.month - back)
    if match[2] == "quarter":
        first = today.month - (today.month - 1) % 3 - 3 * back
        return _Days(_month(today.year, first).first, _month(today.year, first + 2).after)
    return _calendar(today.year - back)


def _latest(weekday: int, up_to: date) -> date:
    return up_to - timedelta((up_to.isoweekday() - weekday) % 7)


def _numeric(words: str) -> _Days | None:
    if match := _YEAR_FIRST.fullmatch(words):
        return _calendar(*map(int, filter(None, match.groups())))
    if match := _MONTH_AND_YEAR.fullmatch(words):
        return _calendar(int(match[2]), int(match[1]))
    if match := _YEAR_LAST.fullmatch(words):
        one, other, year = map(int, match.groups())
        first, *others = sorted(set(_real_days([(year, one, other), (year, other, one)])))
        if others:
            raise _Ambiguous(
                "is ambiguous, since some put the day first and some the month. "
                f"Write {first.first} or {others[0].first}."
            )
        return first
    if _NO_FULL_YEAR.fullmatch(words):
        raise _Ambiguous("is ambiguous, since its order is not plain. Write it like 2026-11-01.")
    return None


def _named(words: str, today: date, earliest: date | None) -> _Days:
    match = _NAMED_MONTH.fullmatch(words)
    month = match and _number_of(match[2], _MONTHS)
    if not (match and month) or (match[1] and match[3]):
        raise ValueError
    day = [int(number) for number in (match[1], match[3]) if number]
    if match[4]:
        return _calendar(int(match[4]), month, *day)
    near = (earliest or today).year
    readings = _real_days([(year, month, *day) for year in range(near - 8, near + 9)])
    if earliest:
        return min(days for days in readings if days.after > earliest)
    return max(days for days in readings if days.first <= today)


def _number_of(word: str, names: tuple[str, ...]) -> int | None:
    """From 1. Three letters of a name are enough."""
    numbers = (n for n, name in enumerate(names, 1) if len(word) > 2 and name.startswith(word))
    return next(numbers, None)


def _real_days(readings: list[tuple[int, ...]]) -> Iterator[_Days]:
    for reading in readings:
        with suppress(ValueError):
            yield _calendar(*reading)


def _calendar(year: int, month: int | None = None, day: int | None = None) -> _Days:
    if month is None:
        return _Days(date(year, 1, 1), date(year + 1, 1, 1))
    first = date(year, month, 1 if day is None else day)
    return _month(year, month) if day is None else _day(first)


def _month(year: int, month: int) -> _Days:
    """A `month` under 1 lies in an earlier year."""
    return _Days(*(date(year + m // 12, m % 12 + 1, 1) for m in (month - 1, month)))


def _day(day: date) -> _Days:
    return _Days(day, day + timedelta(1))
