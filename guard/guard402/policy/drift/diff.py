"""What differs between two saved challenges. It says nothing of what the seller asks now."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from guard402.model.assets import AssetTable
from guard402.model.challenge import Challenge
from guard402.model.encoding import object_at
from guard402.model.networks import canonical_network
from guard402.model.option import parse_amount
from guard402.model.times import iso, utc
from guard402.policy.drift.fields import FieldDiff, description_overlong, diff_fields, printed
from guard402.policy.drift.options import OptionDiff, PriceMove, diff_options
from guard402.policy.drift.pair import HeaderAndBody, read_pair

SCOPE = (
    "This compares two captures as they were given. It does not say what the seller asks now, "
    "or whether either can be paid."
)


@dataclass(frozen=True, slots=True)
class QuoteDiff:
    """What differs between two saved 402s. It does not say what the seller asks now.

    Attributes:
        resource: The URL that both are for.
        fields: The `grade`, `old` and `new` value of each of the first option's eight graded
            fields.
        price: The first option's `old` and `new` price in dollars, and the `percent` change.
        options: Each option of either side, with whether it is the same, changed, added or removed.
        description_overlong_first: Whether the first 402's description is over the length limit.
        description_overlong_second: Whether the second 402's is.
        as_of: When the two were compared.
    """

    resource: str
    fields: Mapping[str, FieldDiff]
    price: PriceMove
    options: tuple[OptionDiff, ...]
    description_overlong_first: bool
    description_overlong_second: bool
    as_of: datetime

    @property
    def changed(self) -> bool:
        """Whether any graded field or any option differs."""
        in_fields = any(field.moved for field in self.fields.values())
        return in_fields or any(option.status != "same" for option in self.options)

    @property
    def counts(self) -> dict[str, int]:
        """How many of the eight fields are changed, the same, on one side only, or unparseable."""
        grades = Counter(field.grade for field in self.fields.values())
        return {
            "changed": grades["CHANGED"],
            "same": grades["SAME"],
            "presence_only": grades["PRESENT-ONLY-IN-FIRST"] + grades["PRESENT-ONLY-IN-SECOND"],
            "unparseable": grades["UNPARSEABLE"],
        }

    @property
    def verdict_line(self) -> str:
        """The counts and the time, as the one line that heads the report."""
        census = " · ".join(f"{name.replace('_', '-')}: {n}" for name, n in self.counts.items())
        return f"QUOTE PAIR DIFF — {census} — {iso(self.as_of)}"

    def to_json(self) -> dict[str, Any]:
        """Returns the JSON object that `guard402 diff --json` prints."""
        return {
            "verdict_line": self.verdict_line,
            "changed": self.changed,
            "counts": self.counts,
            "resource": printed(self.resource),
            "fields": {name: field.to_json() for name, field in self.fields.items()},
            "price": self.price.to_json(),
            "description_overlong_first": self.description_overlong_first,
            "description_overlong_second": self.description_overlong_second,
            "options": [option.to_json() for option in self.options],
            "as_of": iso(self.as_of),
            "scope": SCOPE,
        }


def diff_pair(pair: dict[str, Any], assets: AssetTable, now: float) -> QuoteDiff:
    """Compares the saved 402s under `first` and `second` in `pair`. Raises PairRefused."""
    first, second, resource = read_pair(pair)
    fields = diff_fields(first, second)
    sides = ((fields[name].old, fields[name].new) for name in ("network", "asset", "amount"))
    prices = (
        assets.dollars(canonical_network(network or ""), asset or "", parse_amount(amount))
        for network, asset, amount in zip(*sides, strict=True)
    )
    return QuoteDiff(
        resource=resource,
        fields=fields,
        price=PriceMove(*prices),
        options=diff_options(first, second, assets),
        description_overlong_first=description_overlong(first),
        description_overlong_second=description_overlong(second),
        as_of=utc(now),
    )


def header_and_body(challenge: Challenge) -> HeaderAndBody:
    return HeaderAndBody(object_at(challenge.header), object_at(challenge.body))


def field_grades(before: Challenge, after: Challenge) -> dict[str, str]:
    """Grades the eight fields for an alert. It never raises, even for different resources."""
    fields = diff_fields(header_and_body(before), header_and_body(after))
    return {name: field.grade for name, field in fields.items()}
