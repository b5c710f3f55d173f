"""Unix times, as people and JSON see them."""

from datetime import UTC, datetime

QUARTER_HOUR = 900  # Every time zone is a whole number of these from UTC.


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def iso(moment: float | datetime) -> str:
    when = moment if isinstance(moment, datetime) else utc(moment)
    return when.strftime("%Y-%m-%dT%H:%M:%SZ")
