from decimal import Decimal

import pytest

from guard402 import GuardError
from guard402.model.money import format_dollars, parse_dollars, to_micros


@pytest.mark.parametrize(
    ("written", "micros"),
    [("0.10", 100_000), (" $5 ", 5_000_000), (0.1, 100_000), (1e-6, 1), (Decimal("1E+1"), 10**7)],
)
def test_dollars_as_people_write_them(written, micros):
    assert parse_dollars(written) == micros


@pytest.mark.parametrize("written", ["-1", "1,5", "nan", "", True, "0.0000001", "1e9", "٣", 10**10])
def test_anything_else_is_an_error(written):
    with pytest.raises(GuardError):
        parse_dollars(written)


def test_dust_rounds_up():
    assert [to_micros(amount, 18) for amount in (1, 10**12, 10**12 + 1)] == [1, 1, 2]


def test_dollars_print_exactly():
    assert [format_dollars(m) for m in (1, 500_000, 10**9)] == ["$0.000001", "$0.50", "$1,000.00"]
