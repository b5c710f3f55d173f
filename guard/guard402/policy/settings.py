"""What the user allows."""

import re
from dataclasses import replace
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

from pydantic import AfterValidator, Field, PrivateAttr

from guard402.model import limits
from guard402.model.assets import Asset, AssetTable
from guard402.model.findings import Finding
from guard402.model.request import RequestFacts
from guard402.model.settings import Cap, Network, OneOrMany, Settings, parse_address
from guard402.model.text import quoted

_HOST_PATTERN = re.compile(
    r"(?:[a-z]+://)?(?P<host>[\w*.-]+|\[[0-9a-f:]+\])(?P<port>:[0-9]+)?(?P<path>/[^\s?#]*)?",
    re.IGNORECASE,
)


def host_pattern(text: str) -> str:
    match = _HOST_PATTERN.fullmatch(text)
    if match is None:
        raise ValueError(
            f'{quoted(text)} is not a host such as "api.example.com", "*.example.com" or '
            '"api.example.com/search".'
        )
    host = match["host"].lower().rstrip(".").encode("idna").decode()
    port = "" if match["port"] in (None, ":80", ":443") else match["port"]
    return host + port + (match["path"] or "").rstrip("/")


HostPattern = Annotated[str, AfterValidator(host_pattern)]
Hosts = Annotated[tuple[HostPattern, ...], OneOrMany]
Payees = Annotated[tuple[Annotated[str, AfterValidator(parse_address)], ...], OneOrMany]


def matches(pattern: str, request: RequestFacts) -> bool:
    """A pattern with no port covers every port, and a path covers all that is under it."""
    authority, slash, path = pattern.partition("/")
    hosts = (request.authority, re.sub(r":[0-9]+$", "", request.authority))
    if not any(host == authority or fnmatchcase(host, authority) for host in hosts):
        return False
    return not slash or fnmatchcase(_as_routed(f"{request.path}/"), _as_routed(f"/{path}/*"))


def _as_routed(path: str) -> str:
    """Servers decode a path and merge its slashes, so another spelling must not dodge a rule."""
    return re.sub("/+", "/", unquote(path))


Rebuys = Annotated[int, Field(ge=0, le=limits.MAX_REBUYS)]


class HostPolicy(Settings):
    """Settings for one seller, or for one path of it. `Policy.hosts` holds them.

    Attributes:
        pay_to: The only payees that this seller may be paid at.
        max_price: The most dollars for one payment.
        per_day: The most dollars in a rolling day, in place of `Policy.per_host`.
        rotating_payee: A new payee is not held, since the seller gives one for each payment.
        priced_by_request: A higher price is not held, since it depends on the request.
        unsafe_allow_http: Pays over plain http, where anyone on the way could swap the payee.
        rebuy: In place of `Policy.rebuy`.
        sign_in: In place of `Policy.sign_in`.

    Raises:
        InputError: A setting is unknown, or its value is wrong.
    """

    pay_to: Payees | None = None
    max_price: Cap = None
    per_day: Cap = None
    rotating_payee: bool = False
    priced_by_request: bool = False
    unsafe_allow_http: bool = False
    rebuy: Rebuys | None = None
    sign_in: bool | None = None

    if TYPE_CHECKING:  # Dollars may be given as text, which the fields' own types do not say.

        def __init__(self, /, **settings: Any) -> None: ...


Rate = Annotated[int, Field(ge=1, le=limits.MAX_PAYMENTS_PER_MINUTE)]


class Policy(Settings):
    """What a guard may pay. A cap is in dollars, as "0.10", 5 or a Decimal, and None lifts it.

    Give each setting by name. By default, the caps are $1 a payment and $10 a day.

    Attributes:
        per_payment: The cap on one payment.
        per_hour: The cap on a rolling hour.
        per_day: The cap on a rolling day.
        per_month: The cap on a rolling 30 days.
        per_agent: The cap on each agent, in a rolling day.
        per_run: The cap on each run.
        per_host: The cap on each host, in a rolling day.
        undelivered_per_host: The cap on what each host takes and fails to deliver, in a day.
        payments_per_minute: The most new purchases in a minute.
        require_agent: Refuses a purchase that is booked to no agent.
        approve_above: A dearer payment is held for approval.
        networks: The only networks to pay on, in order of preference.
        allow_hosts: The only hosts to pay, as "api.example.com" or "*.example.com/search".
        deny_hosts: Hosts never to pay.
        allow_payees: The only addresses to pay.
        deny_payees: Addresses never to pay.
        hosts: A HostPolicy for each pattern of hosts.
        assets: Dollar tokens to add to the built-in ones.
        max_validity: The most seconds for which a signature may be good.
        deposit_schemes: Under `check_only`, the schemes that may lock up a deposit.
        permits: Meets a short token allowance with a permit for exactly that payment.
        rebuy: How often a request may pay again in one retry window, when the seller rejects
            its earlier payment. Each time can be one more charge.
        sign_in: Signs in with the wallet before paying, where a seller offers that. It costs
            nothing, but shows the wallet, and opens what the wallet bought there.

    Raises:
        InputError: A setting is unknown, or its value is wrong.
    """

    per_payment: Cap = Decimal("1.00")
    per_hour: Cap = None
    per_day: Cap = Decimal("10.00")
    per_month: Cap = None
    per_agent: Cap = None
    per_run: Cap = None
    per_host: Cap = None
    undelivered_per_host: Cap = None
    payments_per_minute: Rate | None = None
    require_agent: bool = False
    approve_above: Cap = None
    networks: Annotated[tuple[Network, ...], OneOrMany] | None = None
    allow_hosts: Hosts | None = None
    deny_hosts: Hosts = ()
    allow_payees: Payees | None = None
    deny_payees: Payees = ()
    hosts: dict[HostPattern, HostPolicy] = Field(default_factory=dict)
    assets: tuple[Asset, ...] = ()
    max_validity: Annotated[int, Field(ge=20, le=limits.LONGEST_VALIDITY_SECONDS)] = 600
    deposit_schemes: Annotated[tuple[str, ...], OneOrMany] = ()
    permits: bool = False
    rebuy: Rebuys = 0
    sign_in: bool = False

    # The environment variable or the flag that gave each cap, if one did.
    _set_by: dict[str, str] = PrivateAttr(default_factory=dict)

    if TYPE_CHECKING:

        def __init__(self, /, **settings: Any) -> None: ...

    @cached_property
    def _asset_table(self) -> AssetTable:
        return AssetTable(self.assets)


_NO_HOST_SETTINGS = HostPolicy.model_construct()


def asset_table(policy: Policy) -> AssetTable:
    return policy._asset_table


def host_policy(policy: Policy, request: RequestFacts) -> HostPolicy:
    """Every entry of `hosts` that covers the request. Where two differ, the longer one wins."""
    merged = _NO_HOST_SETTINGS
    for pattern in sorted(policy.hosts, key=lambda pattern: len(pattern.replace("*", ""))):
        if matches(pattern, request):
            entry = policy.hosts[pattern]
            merged = merged.model_copy(update=entry.model_dump(exclude_unset=True))
    return merged


def host_setting(request: RequestFacts, setting: str) -> str:
    """How a message names a per-host setting: as it is written in TOML."""
    return f'policy.hosts."{request.host}".{setting}'


def as_set(policy: Policy, advice: str) -> str:
    """Names the variable or the flag in place of each policy.NAME that it overrides."""
    return re.sub(r"policy\.(\w+)", lambda name: policy._set_by.get(name[1], name[0]), advice)


def advising(policy: Policy, finding: Finding) -> Finding:
    return replace(finding, fix=as_set(policy, finding.fix))


def signs_in(policy: Policy, host: HostPolicy) -> bool:
    return policy.sign_in if host.sign_in is None else host.sign_in


def rebuys_allowed(policy: Policy, host: HostPolicy) -> int:
    return policy.rebuy if host.rebuy is None else host.rebuy
