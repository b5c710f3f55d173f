"""The readiness preflight, which sends an endpoint one request with no body and grades its 402."""

from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from guard402.io.runtime import HttpRuntime
from guard402.model.encoding import dump_json, object_at, text_at
from guard402.model.errors import InputError
from guard402.model.limits import KIB
from guard402.model.money import Dollars
from guard402.model.networks import BASE, SLUGS
from guard402.model.text import excerpt
from guard402.opinions.services import disclosure
from guard402.opinions.services.answers import ServiceAnswer, passed_over
from guard402.opinions.services.client import FeePayer, MaxFee, ServiceClient, sync_and_async, typed
from guard402.sellers.expectations import Expected
from guard402.sellers.preflight_request import read_preflight_input

URL = "https://playbrightgaming.com"
FEE_MICROS = 5_000
INPUT_BYTES = 8 * KIB

_PATHS_AND_NETWORKS = {  # by `testnet`
    False: ("/agent-services-mainnet/x402-readiness-preflight", BASE),
    True: ("/agent-services/x402-readiness-preflight", SLUGS["base-sepolia"]),
}


class ReadinessFinding(NamedTuple):
    status: str
    code: str
    option: int | None


@dataclass(frozen=True, slots=True)
class ReadinessAnswer(ServiceAnswer):
    """The readiness preflight's verdict on an endpoint."""

    @property
    def verdict(self) -> str:
        """PASS, FAIL or INCONCLUSIVE, or "" if the answer has no verdict."""
        return text_at(self.raw, "verdict")

    @property
    def findings(self) -> list[ReadinessFinding]:
        """Each check's status, code and option index, read from the likeliest field names."""
        listed = self.raw.get("findings")
        return [
            ReadinessFinding(
                _first(entry, str, "status", "verdict", "result") or "",
                _first(entry, str, "code", "id", "rule", "check") or "",
                _first(entry, int, "optionIndex", "option", "index"),
            )
            for entry in map(object_at, listed if isinstance(listed, list) else ())
        ]

    @property
    def reason(self) -> str:
        """The codes of the findings that did not pass, joined by commas."""
        return ", ".join(dict.fromkeys(f.code for f in self.findings if f.status != "PASS"))


def _first(entry: dict[str, Any], kind: type, *names: str) -> Any:
    return next((entry[name] for name in names if type(entry.get(name)) is kind), None)


class ReadinessClient(ServiceClient):
    """A client for the readiness preflight, which checks an endpoint's challenge.

    Each method blocks, and has an async twin with an `a` before its name.

    Args:
        guard: The guard that pays the fees, under its policy.
        url: The service's base URL. The default is `url` under `[opinions.readiness]`, or else the
            published URL.

    Raises:
        InputError: The URL is invalid.
    """

    NAME = "the readiness preflight"

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(guard, "readiness", url, URL)

    async def _preflight(
        self,
        runtime: HttpRuntime,
        url: str,
        *,
        method: str = "GET",
        network: str | None = None,
        asset: str | None = None,
        amount: int | str | None = None,
        price: Dollars | None = None,
        pay_to: str | None = None,
        testnet: bool = False,
        send_query: bool = False,
    ) -> ReadinessAnswer:
        """Pays the service to check an endpoint's challenge against what you expect.

        Args:
            url: The endpoint.
            method: GET, HEAD or OPTIONS.
            network: The expected network.
            asset: The expected token's address.
            amount: The expected amount, in the token's atomic units.
            price: The expected price, in dollars.
            pay_to: The expected payee.
            testnet: Use the testnet service, whose fee is in test USDC.
            send_query: Allow a URL with a query, which the service then sees.

        Returns:
            The verdict and its findings.

        Raises:
            InputError: An argument is malformed.
            ServiceError: The service cannot be asked about this, or gave no usable answer.
        """
        expected = Expected(network=network, asset=asset, amount=amount, price=price, pay_to=pay_to)
        host, body = self._input(url, method, expected, send_query)
        if not self._is_local:
            await disclosure.check_resolves_publicly(self.NAME, host, runtime)
        path, fee_network = _PATHS_AND_NETWORKS[testnet]
        max_fee = MaxFee(FEE_MICROS, fee_network, self._pay_to)
        return typed(ReadinessAnswer, await self._ask(runtime, path, body=body, max_fee=max_fee))

    def _input(
        self, url: str, method: str, expected: Expected, send_query: bool
    ) -> tuple[str, bytes]:
        target = disclosure.disclosable(self.NAME, url, method.strip(), send_query)
        if target.method not in ("GET", "HEAD", "OPTIONS"):
            raise passed_over(self.NAME, f"it cannot send {excerpt(target.method)}")
        if not self._is_local:
            disclosure.check_reachable(self.NAME, target.url)
        pairs = parse_qsl(target.query, keep_blank_values=True)
        names = {"price": "displayPrice", "pay_to": "payTo"}
        document = {
            "endpoint": target.origin,
            "method": target.method,
            "path": target.path,
            "query": [{"name": name, "value": value} for name, value in pairs],
            "bodyShape": {"type": "none"},
            "expected": {names.get(name, name): v for name, v in expected.to_json().items()},
        }
        document = {name: value for name, value in document.items() if value}
        try:
            rebuilt = read_preflight_input(document)[0].describe()
        except InputError as error:
            bound = excerpt(error.message.splitlines()[-1].rstrip("."), 200)
            raise passed_over(self.NAME, f"the request is outside its bounds: {bound}") from None
        if unquote(rebuilt.query) != unquote(target.query.replace("+", " ")):
            raise passed_over(self.NAME, "the query is not a list of names and values")
        body = dump_json(document).encode()
        if len(body) > INPUT_BYTES:
            raise passed_over(self.NAME, f"its input would be over {INPUT_BYTES // KIB} KiB")
        return target.host, body

    async def _service_info(self, runtime: HttpRuntime, *, testnet: bool = False) -> ServiceAnswer:
        """Returns the service's description of itself, or with `testnet` the testnet one's.

        Raises:
            ServiceError: The service gave no usable answer.
        """
        return await self._ask(runtime, f"{_PATHS_AND_NETWORKS[testnet][0]}/service-info")

    preflight, apreflight = sync_and_async(_preflight)
    service_info, aservice_info = sync_and_async(_service_info)
