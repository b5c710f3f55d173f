"""Pay, skip or recheck, from one unpaid request."""

from collections.abc import Iterable

from guard402.io.runtime import on_a_thread
from guard402.model import limits
from guard402.model.assets import Asset
from guard402.model.money import Dollars
from guard402.sellers.checks.result import CheckResult, check_result, rule_on
from guard402.sellers.expectations import Expected
from guard402.sellers.inspector import Inspector, StoreSetting
from guard402.sellers.prober import Target


def check(
    url: str,
    *,
    claimed_price: Dollars | None = None,
    pay_to: str | None = None,
    network: str | None = None,
    method: str | None = None,
    body: bytes | str | None = None,
    allow_private: bool = False,
    timeout: float = limits.PROBE_SECONDS,
    assets: Iterable[Asset] = (),
    store: StoreSetting = None,
) -> CheckResult:
    """Compare the option that guard402 would pay with what a listing or a person claimed."""
    expected = Expected(price=claimed_price, pay_to=pay_to, network=network)
    target = Target.of(url, method, body)
    with Inspector(allow_private, timeout, assets, store) as inspector:
        seen, screening, sightings = inspector.inspect(target)
    return check_result(seen, rule_on(seen, screening, expected), expected, sightings)


acheck = on_a_thread(check)
