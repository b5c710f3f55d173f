"""402xAgent: spot checks, payment status, lookup, receipts and reputation."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

from guard402.io.runtime import HttpRuntime
from guard402.model.addresses import as_written
from guard402.model.assets import AssetTable
from guard402.model.encoding import dump_json
from guard402.model.errors import InputError
from guard402.model.money import Dollars, parse_dollars, to_decimal
from guard402.model.networks import BASE, SLUGS, network_name
from guard402.model.request import RequestFacts
from guard402.model.text import excerpt, quoted
from guard402.opinions.services import disclosure
from guard402.opinions.services.agent_answers import AgentCheck, AgentLookup, AgentStatus
from guard402.opinions.services.answers import ServiceAnswer, accepted, failure, passed_over
from guard402.opinions.services.client import (
    FeePayer,
    MaxFee,
    ServiceClient,
    sync_and_async,
    typed,
    without_query,
)
from guard402.sellers.expectations import Expected

URL = "https://api.402xagent.com"
FEE_MICROS = 20_000
PAYEE = "0x37cfcc8a29e9ff9458902b29e31e42dc7b718674"
PUBLISHED_KEY = {
    "kty": "OKP",
    "crv": "Ed25519",
    "kid": "402xagent-20261015-be7f1a32",
    "x": "Mg-pJzwWOqg5rsQwXjNa3b7VSvI9dkm_-Y0amZfkC34",
}
RECEIPT_ID = re.compile(r"[a-z]{2}-[0-9a-f]{16}|[0-9a-f]{10}")
NETWORKS = frozenset(
    SLUGS[name]
    for name in ("base", "ethereum", "optimism", "polygon", "arbitrum", "avalanche", "solana")
)
MOST_ROWS = 20
_HOUR = 3600  # It takes 30 fees from a wallet in each UTC hour, and says so only after the next.

# The service takes these hosts for placeholders, and answers with a 402 that means "bad input".
_PLACEHOLDER = re.compile(r"(.*\.)?(example\.(com|org|net)|test\.com|test|invalid|example)")
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)+")


class AgentClient(ServiceClient):
    """A client for 402xAgent: spot checks, payment status, lookup, receipts and reputation.

    Each method blocks, and has an async twin with an `a` before its name.

    Args:
        guard: The guard that pays the fees, under its policy.
        url: The service's base URL. The default is `url` under `[opinions.agent]`, or else the
            published URL.

    Raises:
        InputError: The URL is invalid.
    """

    NAME = "402xAgent"

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(guard, "agent", url, URL)

    async def _spot_check(
        self,
        runtime: HttpRuntime,
        url: str,
        *,
        method: str = "GET",
        claimed_price: Dollars | None = None,
        network: str | None = None,
        pay_to: str | None = None,
        dry_run: bool = False,
        free_only: bool = False,
        send_query: bool = False,
    ) -> AgentCheck:
        """Asks whether to pay an endpoint. It is free within a daily allowance, and then paid.

        Args:
            url: The endpoint.
            method: GET or POST.
            claimed_price: The price that you expect, in dollars.
            network: The network that you would pay on.
            pay_to: The payee that you expect.
            dry_run: Use the service's dry-run mode, for which no fee is ever paid.
            free_only: Raise instead of paying a fee when the day's free allowance is used up.
            send_query: Allow a URL with a query, which the service then sees.

        Returns:
            The verdict.

        Raises:
            InputError: An argument is malformed.
            ServiceError: The service cannot be asked about this, or gave no usable answer.
        """
        expected = Expected(price=claimed_price, network=network, pay_to=pay_to)
        target = self._target(url, method, expected.network, send_query)
        if not self._is_local:
            await disclosure.check_resolves_publicly(self.NAME, target.host, runtime)
        mode = "dry-run" if dry_run else None
        query = _query(
            url=target.url,
            method=target.method,
            claimed_price=expected.price,
            network=expected.network,
            pay_to=expected.pay_to,
            mode=mode,
        )
        max_fee = self._max_fee(dry_run or free_only)
        path = f"/v1/products/endpoint-spot-check{query}"
        answer = await self._send(
            runtime,
            path,
            max_fee=max_fee,
            quota=mode or ("free" if free_only else ""),
            terms_after_429=self._terms_past_free_cap if max_fee else None,
        )
        check = typed(AgentCheck, answer)
        # For an address that it will not probe, the service answers "skip" with status 400.
        if not (answer.status == 400 and check.verdict == "skip"):
            accepted(answer)
        return check

    def _target(self, url: str, method: str, network: str | None, send_query: bool) -> RequestFacts:
        target = disclosure.disclosable(self.NAME, url, method.strip(), send_query)
        if target.method not in ("GET", "POST"):
            raise passed_over(self.NAME, f"it cannot send {excerpt(target.method)}")
        if network is not None and network not in NETWORKS:
            raise passed_over(self.NAME, f"it does not support {excerpt(network_name(network))}")
        if not self._is_local:
            # The service accepts http and any port, so only the host needs checking.
            host = f"[{target.host}]" if ":" in target.host else target.host
            disclosure.check_reachable(self.NAME, f"https://{host}/")
            if _PLACEHOLDER.fullmatch(target.host):
                raise passed_over(self.NAME, f"it takes {quoted(target.host)} for a placeholder")
        return target

    async def _payment_status(
        self,
        runtime: HttpRuntime,
        *,
        transaction: str | None = None,
        payer: str | None = None,
        nonce: str | None = None,
        valid_before: int | None = None,
        terms: Mapping[str, str] | None = None,
        free_only: bool = False,
    ) -> AgentStatus:
        """Asks what became of a USDC payment on Base.

        Give a transaction, or a payer and a nonce. The signed payment is never sent, since whoever
        reads it could spend it.

        Args:
            transaction: The transaction's hash.
            payer: The address that signed.
            nonce: The authorization's nonce.
            valid_before: When the authorization expires, as a Unix time.
            terms: The payment's terms, which are sent as given.
            free_only: Raise instead of paying a fee when the day's free allowance is used up.

        Returns:
            The payment's status.

        Raises:
            InputError: The arguments do not identify a payment.
            ServiceError: The service gave no usable answer.
        """
        # The service answers a request that names no payment with a 402.
        if bool(payer) != bool(nonce) or not (transaction or nonce):
            raise InputError("missing_reference", "Give a transaction, or a payer and a nonce.")
        for value, digits in ((transaction, 64), (nonce, 64), (payer, 40)):
            if value is not None and not re.fullmatch(f"0x[0-9a-fA-F]{{{digits}}}", value):
                message = "A transaction and a nonce are 0x and 64 hex digits; a payer has 40."
                raise InputError("bad_reference", message)
        body = {
            "tx_hash": transaction,
            "from": payer,
            "nonce": nonce,
            "valid_before": None if valid_before is None else str(valid_before),
            "terms": dict(terms) if terms else None,
            "network": BASE,
        }
        content = dump_json({name: value for name, value in body.items() if value}).encode()
        path, max_fee = "/v1/products/payment-status", self._max_fee(free_only)
        return typed(AgentStatus, await self._ask(runtime, path, body=content, max_fee=max_fee))

    async def _lookup(
        self,
        runtime: HttpRuntime,
        task: str | None = None,
        *,
        max_price: Dollars | None = None,
        endpoint: str | None = None,
        limit: int | None = None,
        receipts: int | None = None,
        free_only: bool = False,
    ) -> AgentLookup:
        """Finds sellers for a task. It is free within a daily allowance, and then paid.

        Args:
            task: One of the names from `tasks`. Give this or `endpoint`.
            max_price: The highest price to list, in dollars.
            endpoint: A URL to look up. Its query is not sent.
            limit: How many sellers to list, from 1 to 20.
            receipts: How many of each seller's latest paid tests to rank by, from 1 to 20.
            free_only: Raise instead of paying a fee when the day's free allowance is used up.

        Returns:
            The sellers, best first.

        Raises:
            InputError: An argument is missing or out of range.
            ServiceError: The service gave no usable answer.
        """
        task, endpoint = (task or "").strip() or None, without_query(endpoint or "").strip() or None
        if not (task or endpoint):
            raise InputError("usage", "A lookup needs a task or an endpoint.")
        if not {limit, receipts} <= {None, *range(1, MOST_ROWS + 1)}:
            raise InputError("usage", f"A limit or a number of receipts is 1 to {MOST_ROWS}.")
        price = None if max_price is None else to_decimal(parse_dollars(max_price))
        query = _query(task=task, max_price=price, endpoint=endpoint, limit=limit, n=receipts)
        answer = await self._ask(runtime, f"/v1/lookup{query}", max_fee=self._max_fee(free_only))
        if not isinstance(answer.raw.get("results"), list):
            raise failure(answer, "answer_unreadable", "its answer has no list of results")
        return typed(AgentLookup, answer)

    async def _tasks(self, runtime: HttpRuntime) -> ServiceAnswer:
        """Returns the task names that `lookup` takes, for free.

        Raises:
            ServiceError: The service gave no usable answer.
        """
        return await self._ask(runtime, "/v1/tasks")

    async def _receipt(self, runtime: HttpRuntime, receipt_id: str) -> ServiceAnswer:
        """Returns the signed receipt with the id `receipt_id`, for free. It is not verified.

        Raises:
            InputError: The id is malformed.
            ServiceError: The service gave no usable answer.
        """
        wanted = receipt_id.strip().lower()
        if not RECEIPT_ID.fullmatch(wanted):
            message = f"{quoted(receipt_id)} is not a receipt id such as sc-0123456789abcdef."
            raise InputError("bad_receipt_id", message)
        answer = await self._ask(runtime, f"/v1/receipts/{wanted}")
        if answer.raw.get("id") != wanted:  # Any other receipt would verify just as well.
            raise failure(answer, "answer_unreadable", "it sent another receipt")
        return answer

    async def _receipts_for(
        self, runtime: HttpRuntime, url: str, *, send_query: bool = False
    ) -> ServiceAnswer:
        """Returns the service's latest live receipt and latest crawl of an endpoint, for free.

        Args:
            url: The endpoint.
            send_query: Allow a URL with a query, which the service then sees.

        Raises:
            InputError: The URL is malformed.
            ServiceError: The service cannot be asked about this, or gave no usable answer.
        """
        target = disclosure.disclosable(self.NAME, url, "GET", send_query)
        return await self._ask(runtime, f"/v1/receipts/by-url{_query(url=target.url)}")

    async def _reputation(self, runtime: HttpRuntime, host: str) -> ServiceAnswer:
        """Returns the service's record of `host`, such as "api.example.com", for free.

        Raises:
            InputError: `host` is not a bare host name.
            ServiceError: The service gave no usable answer.
        """
        name = host.strip().lower()
        if not _HOST.fullmatch(name):
            raise InputError("bad_host", "Give a host name alone, such as api.example.com.")
        return await self._ask(runtime, f"/reputation/{name}")

    async def _keys(self, runtime: HttpRuntime) -> ServiceAnswer:
        """Returns the key set (JWKS) that the service signs receipts with, for free.

        Raises:
            ServiceError: The service gave no usable answer.
        """
        return await self._ask(runtime, "/.well-known/402xagent-keys.json")

    def _max_fee(self, free_only: bool) -> MaxFee | None:
        return None if free_only else MaxFee(FEE_MICROS, BASE, self._pay_to or PAYEE, _HOUR)

    def _terms_past_free_cap(self, said: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the published terms, if a 429 points to the paid check.

        Once an IP network has had its free checks for the day, the service sends it no more 402s,
        but still takes a payment.
        """
        if "paid_check" not in said:
            return None
        usdc = next(a for a in AssetTable() if (a.network, a.symbol) == (BASE, "USDC"))
        return {
            "scheme": "exact",
            "network": BASE,
            "amount": str(FEE_MICROS),
            "asset": usdc.address,
            "payTo": as_written(self._pay_to or PAYEE),
            "maxTimeoutSeconds": 300,
            "extra": {"name": usdc.eip712_name, "version": usdc.eip712_version},
        }

    spot_check, aspot_check = sync_and_async(_spot_check)
    payment_status, apayment_status = sync_and_async(_payment_status)
    lookup, alookup = sync_and_async(_lookup)
    tasks, atasks = sync_and_async(_tasks)
    receipt, areceipt = sync_and_async(_receipt)
    receipts_for, areceipts_for = sync_and_async(_receipts_for)
    reputation, areputation = sync_and_async(_reputation)
    keys, akeys = sync_and_async(_keys)


def _query(**parameters: Any) -> str:
    # We send no `client` name, since all our users would then share one free allowance.
    given = {name: value for name, value in parameters.items() if value is not None}
    return "?" + urlencode(given, quote_via=quote, errors="replace")
