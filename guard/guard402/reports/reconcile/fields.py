"""The kinds of value in a run record."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BeforeValidator,
    PlainSerializer,
    StringConstraints,
    WithJsonSchema,
)

from guard402.model import limits
from guard402.model.networks import canonical_network
from guard402.model.text import quoted
from guard402.reports.reconcile.amounts import money, plain

_NUMBER = re.compile(r"[0-9]{1,78}(\.[0-9]{1,36})?")
_ATOMIC = re.compile(r"[0-9]{1,78}")  # a uint256


def _digits(value: object) -> str:
    number = Decimal(str(value)) if isinstance(value, float) else value
    if isinstance(number, Decimal) and abs(number.adjusted()) < 100:
        return f"{number:f}"
    return str(number).strip()


def _number(value: object) -> Decimal:
    if not _NUMBER.fullmatch(text := _digits(value)):
        raise ValueError(
            f'{quoted(value)} is not a number such as "0.25", with no sign and at most 36 places'
        )
    return Decimal(text)


def _atomic(value: object) -> int:
    if not _ATOMIC.fullmatch(text := _digits(value)):
        raise ValueError(f'{quoted(value)} is not in whole atomic units, such as "10000"')
    return int(text)


def _not_a_number(value: object) -> object:
    """Pydantic would read 20260101 as a Unix time."""
    if isinstance(value, str) and value.strip()[4:5] == "-":
        return value.strip()
    if not isinstance(value, datetime):
        raise ValueError(f'{quoted(value)} is not a time such as "2026-01-31T09:00:00Z"')
    return value


def _code(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


def _schema(pattern: re.Pattern[str], number_type: str) -> WithJsonSchema:
    text = {"type": "string", "pattern": f"^{pattern.pattern}$"}
    return WithJsonSchema({"anyOf": [text, {"type": number_type, "minimum": 0}]})


AnyCase = BeforeValidator(_code)
_Number = Annotated[Decimal, BeforeValidator(_number), _schema(_NUMBER, "number")]
Amount = Annotated[_Number, PlainSerializer(lambda amount: money(amount))]
Quantity = Annotated[_Number, PlainSerializer(lambda quantity: plain(quantity))]
Atomic = Annotated[
    int, BeforeValidator(_atomic), PlainSerializer(str, str), _schema(_ATOMIC, "integer")
]
# Kept byte for byte, since a memo is made from a run id and a task key.
Label = Annotated[str, StringConstraints(min_length=1, max_length=limits.LABEL_CHARACTERS)]
Text = Annotated[str, StringConstraints(max_length=limits.RECORD_TEXT_CHARACTERS)]
Word = Annotated[
    str, StringConstraints(min_length=1, max_length=limits.LABEL_CHARACTERS, strip_whitespace=True)
]
Currency = Annotated[Word, AfterValidator(lambda name: name.upper())]
Network = Annotated[Word, AfterValidator(canonical_network)]
Time = Annotated[AwareDatetime, BeforeValidator(_not_a_number)]
