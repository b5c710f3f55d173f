"""A diff, for a terminal."""

from collections.abc import Iterator

from guard402 import QuoteDiff
from guard402.entry_points.commands import OptionDiff
from guard402.entry_points.formatting import (
    DESCRIPTION_CHARACTERS,
    SCOPE,
    excerpt,
    network_name,
    printable,
    printed,
)
from guard402_cli.output import show, show_table


def show_diff(result: QuoteDiff) -> None:
    show(f"{result.verdict_line}\n{_value(result.resource)}\n")
    notes = {"amount": f"  {result.price}"}
    rows = [
        (name, field.grade, _move(field.old, field.new) + notes.get(name, ""))
        for name, field in result.fields.items()
    ]
    show_table(("first option", "grade", "value"), rows)
    flags = result.description_overlong_first, result.description_overlong_second
    for side, overlong in zip(("first", "second"), flags, strict=True):
        if overlong:
            show(f"The {side} description is over {DESCRIPTION_CHARACTERS} characters.")
    show("\nALL OPTIONS")
    for option in result.options:
        show("\n".join(_option_lines(option)))
    show(f"\n{SCOPE}")


def _option_lines(option: OptionDiff) -> Iterator[str]:
    scheme, network, asset, method = map(excerpt, option.key)
    name = f"{scheme} {asset} on {network_name(network)}" + (f" by {method}" if method else "")
    yield f"{option.status:<8} {name}  {option.price}".rstrip()
    if option.status in ("added", "removed"):
        yield f"         payTo: {_value(option.pay_to)}"
    for field, move in option.changes.items():
        yield f"         {field}: {_move(*move)}"
    for field, move in option.extra.items():
        yield f"         extra.{excerpt(field)}: {_move(*move)} (not counted)"


def _move(old: str | None, new: str | None) -> str:
    return _value(old) if old == new else f"{_value(old)} → {_value(new)}"


def _value(value: str | None) -> str:
    return "-" if value is None else printable(printed(value) or '""')
