"""Unix times, as people and JSON see them."""

from datetime import UTC, datetime

QUARTER_HOUR = 900  # Every time zone is a whole number of these from UTC.


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def iso(moment: float | datetime) -> str:
    when = moment if isinstance(moment, datetime) else utc(moment)
    return when.strftime("%Y-%m-%dT%H:%M:%SZ")


def ago(moment: datetime) -> str:
    seconds = max(int((datetime.now(UTC) - moment).total_seconds()), 0)
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length} {unit} ago"
    return f"{seconds} s ago"
