"""A seller that checks real signatures, and keeps its charges in a list instead of on a chain."""

import json
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from decimal import Decimal
from typing import Any

import httpx

from guard402.dialects.http import PAYMENT_HEADERS, RECEIPT_HEADERS
from guard402.model.addresses import checksummed
from guard402.model.assets import Asset, AssetTable
from guard402.model.challenge import CHALLENGE_HEADER
from guard402.model.encoding import encode_header
from guard402.model.errors import InputError
from guard402.model.money import MICROS, Dollars, parse_dollars, to_decimal, to_micros
from guard402.model.networks import network_name
from guard402.model.option import METERED
from guard402.model.settings import parse_network
from guard402.schemes.evm.authorization import Authorization
from guard402.testing.chain import Charge, PretendChain
from guard402.testing.serving import InProcess, on_loopback
from guard402.testing.sign_in import sign_in_extension, signed_in_wallet
from guard402.testing.verification import (
    FACILITATOR,
    Rejected,
    check_terms,
    rejected_for,
    signed_authorization,
)

_OVERRIDES_HEADER = "Settlement-Overrides"  # in which the official sellers' handlers set a charge
_MAX_TIMEOUT_SECONDS = 300


class SandboxSeller:
    """A seller for tests, which asks one price for every method and URL.

    It checks real signatures, but nothing that it receives reaches a chain.

    Args:
        price: The price, in dollars. With `charge`, it is the ceiling.
        charge: Makes the seller metered (`upto`), and is what it charges for a call, in dollars.
            `content` can set another with the header `Settlement-Overrides: {"amount": "$0.003"}`.
            A guard needs `serve_chain` to pay it.
        content: Builds the response to a paid request. The default is a small JSON object.
        network: An EVM network on which guard402 knows an EIP-3009 token.
        version: The x402 version, 1 or 2.
        replays: Whether a payment whose response was lost gets its content when it is sent again.
        sign_in: Whether a wallet that has paid for a path may sign in there, instead of paying.

    Attributes:
        charges: The accepted payments, oldest first.
        payments_received: How many requests carried a payment, including rejected and resent ones.
        sign_ins: How many requests a sign-in has let in.
        pay_to: The address that the seller now asks to be paid at.

    Raises:
        InputError: The price, charge, network or version is invalid.
    """

    def __init__(
        self,
        price: Dollars = "0.01",
        *,
        charge: Dollars | None = None,
        content: Callable[[httpx.Request], httpx.Response] | None = None,
        network: str = "base",
        version: int = 2,
        replays: bool = True,
        sign_in: bool = False,
    ) -> None:
        if version not in PAYMENT_HEADERS:
            raise InputError("bad_setting", "version is 1 or 2.")
        if charge is not None and version == 1:
            raise InputError("bad_setting", "charge needs version 2, since x402 v1 has no upto.")
        self._scheme = "exact" if charge is None else METERED
        self._usual_charge = None if charge is None else parse_dollars(charge)
        self.charges: list[Charge] = []
        self.payments_received = self.sign_ins = 0
        self._offers_sign_in = sign_in
        self.pay_to = _new_address()
        self._micros = parse_dollars(price)
        self._content = content or _default_content
        self._asset, self._version, self._replays = _token_of(network), version, replays
        self._used: dict[tuple[str, str], Charge] = {}
        self._unanswered: set[Charge] = set()
        self._losses: deque[int | None] = deque()
        self._changes: list[tuple[int, str, object]] = []
        self._lock = threading.Lock()

    @property
    def charged(self) -> Decimal:
        """The total of all charges, in dollars."""
        return to_decimal(sum(parse_dollars(charge.usd) for charge in self.charges))

    def transport(self) -> Any:
        """Returns a value for `transport=` of a sync or async client of httpx or httpx2."""
        return InProcess(self._answer)

    def serve(self) -> AbstractContextManager[str]:
        """Returns a context manager that listens on a free loopback port, and yields its URL."""
        return on_loopback(self._answer)

    @contextmanager
    def serve_chain(self) -> Iterator[dict[str, list[str]]]:
        """Serves a pretend chain on loopback, which shows this seller's charges at once.

        Every wallet there has an ample balance and Permit2 allowance.

        Yields:
            A value for a guard's `rpc=`: two URLs for the seller's network.
        """
        chain = PretendChain(self._asset, self.charges, is_metered=self._scheme == METERED)
        with on_loopback(chain.answer) as url:
            yield {self._asset.network: [f"{url}/first", f"{url}/second"]}

    def reprice(self, price: Dollars, *, after: int = 0) -> None:
        """Changes the price.

        Args:
            price: The new price, in dollars.
            after: How many more charges to make at the old price.

        Raises:
            InputError: The price is invalid.
        """
        self._schedule(after, "_micros", parse_dollars(price))

    def swap_payee(self, pay_to: str | None = None, *, after: int = 0) -> None:
        """Changes the address that the seller asks to be paid at.

        Args:
            pay_to: The new address. The default is a random one.
            after: How many more charges to make to the old address.
        """
        self._schedule(after, "pay_to", pay_to or _new_address())

    def lose_answers(self, count: int = 1, *, status: int | None = None) -> None:
        """Makes the seller charge the next valid payments without delivering the content.

        Args:
            count: How many responses to lose.
            status: The HTTP status to send instead. By default the connection is dropped.
        """
        self._losses.extend([status] * count)

    def _schedule(self, after: int, name: str, value: object) -> None:
        with self._lock:
            self._changes.append((len(self.charges) + after, name, value))
            self._apply_changes()

    def _apply_changes(self) -> None:
        for due, name, value in self._changes:
            if due <= len(self.charges):
                setattr(self, name, value)
        self._changes = [change for change in self._changes if change[0] > len(self.charges)]

    def _answer(self, request: httpx.Request) -> httpx.Response | None:
        """Returns the response, or None to drop the connection."""
        if self._lets_in(request):
            return self._content(request)
        try:
            return self._sell(request)
        except Rejected as rejection:
            with self._lock:
                return self._paywall(request, str(rejection))

    def _sell(self, request: httpx.Request) -> httpx.Response | None:
        if (header := request.headers.get(PAYMENT_HEADERS[self._version])) is None:
            raise Rejected("Payment required")
        with self._lock:
            self.payments_received += 1
            signed = signed_authorization(header, self._version, self._scheme, self._asset)
            charge, pay_to = self._replayed(request, signed), self.pay_to
            if charge is None:
                check_terms(signed, self._scheme, pay_to, self._atomic(self._micros))
                if self._scheme != METERED:
                    charge = self._charge(request, signed, pay_to, self._micros)
        response = None
        if charge is None:  # A metered call does its work first, and is not charged if that fails.
            response = self._content(request)
            if response.is_error:
                return response
            micros = self._metered_micros(response, signed.value)
            with self._lock:  # The same payment may have come twice at once.
                charge = self._replayed(request, signed)
                charge = charge or self._charge(request, signed, pay_to, micros)
        with self._lock:
            if self._losses:
                self._unanswered.add(charge)
                status = self._losses.popleft()
                return None if status is None else httpx.Response(status)
            self._unanswered.discard(charge)
        return self._with_receipt(response or self._content(request), charge)

    def _metered_micros(self, response: httpx.Response, ceiling: int) -> int:
        micros = self._usual_charge or 0
        if override := response.headers.get(_OVERRIDES_HEADER):
            micros = _overridden_micros(override, self._asset)
        if self._atomic(micros) > ceiling:
            raise Rejected("invalid_upto_evm_payload_settlement_exceeds_amount")
        return micros

    def _with_receipt(self, response: httpx.Response, charge: Charge) -> httpx.Response:
        receipt = {"success": True, "transaction": charge.transaction, "payer": charge.payer}
        receipt["network"] = self._network
        if self._scheme == METERED:
            receipt["amount"] = str(self._atomic(parse_dollars(charge.usd)))
            response.headers.pop(_OVERRIDES_HEADER, None)
        response.headers[RECEIPT_HEADERS[self._version]] = encode_header(receipt)
        return response

    def _lets_in(self, request: httpx.Request) -> bool:
        """As with the official sellers, a payment opens its path, with any method and query."""
        wallet = self._offers_sign_in and signed_in_wallet(request, self._asset.network)
        if not wallet:
            return False
        with self._lock:
            bought = (httpx.URL(each.url) for each in self.charges if each.payer.lower() == wallet)
            here = request.url.netloc, request.url.path
            has_paid = any((url.netloc, url.path) == here for url in bought)
            self.sign_ins += has_paid
        return has_paid

    def _replayed(self, request: httpx.Request, signed: Authorization) -> Charge | None:
        """The charge whose answer was lost. Raises Rejected if the nonce is used otherwise."""
        if (earlier := self._used.get((signed.payer.lower(), signed.nonce))) is None:
            return None
        if self._replays and earlier in self._unanswered and earlier.url == str(request.url):
            return earlier
        raise rejected_for("used", self._scheme)

    def _charge(
        self, request: httpx.Request, signed: Authorization, pay_to: str, micros: int
    ) -> Charge:
        # As on a chain, a metered call that costs nothing leaves its signature good.
        is_cashed = micros > 0 or self._scheme != METERED
        charge = Charge(
            url=str(request.url),
            usd=to_decimal(micros),
            payer=signed.payer,
            pay_to=pay_to,
            nonce=signed.nonce,
            transaction=f"0x{secrets.token_hex(32)}" if is_cashed else "",
        )
        if is_cashed:
            self._used[signed.payer.lower(), signed.nonce] = charge
            self.charges.append(charge)
            self._apply_changes()
        return charge

    def _paywall(self, request: httpx.Request, error: str) -> httpx.Response:
        url, amount = str(request.url), str(self._atomic(self._micros))
        about = {"description": "guard402 sandbox", "mimeType": "application/json"}
        extra = {"name": self._asset.eip712_name, "version": self._asset.eip712_version}
        if self._scheme == METERED:
            extra |= {"assetTransferMethod": "permit2", "facilitatorAddress": FACILITATOR}
        option = {
            "scheme": self._scheme,
            "network": self._network,
            "asset": self._asset.address,
            "payTo": self.pay_to,
            "maxTimeoutSeconds": _MAX_TIMEOUT_SECONDS,
            "extra": extra,
        }
        challenge: dict[str, Any] = {"x402Version": self._version, "error": error}
        if self._offers_sign_in:
            challenge["extensions"] = sign_in_extension(request, self._asset.network)
        if self._version == 1:
            accepts = [option | about | {"maxAmountRequired": amount, "resource": url}]
            return httpx.Response(402, json=challenge | {"accepts": accepts})
        challenge |= {"resource": {"url": url, **about}, "accepts": [option | {"amount": amount}]}
        return httpx.Response(402, headers={CHALLENGE_HEADER: encode_header(challenge)}, json={})

    def _atomic(self, micros: int) -> int:
        unit: int = 10**self._asset.decimals
        return micros * unit // MICROS

    @property
    def _network(self) -> str:
        return network_name(self._asset.network) if self._version == 1 else self._asset.network


def _token_of(network: str) -> Asset:
    wanted = parse_network(network)
    for asset in AssetTable():
        if asset.network == wanted and asset.standard == "eip3009":
            return asset
    raise InputError("bad_network", f"The sandbox knows no EIP-3009 token on {wanted}.")


def _overridden_micros(header: str, asset: Asset) -> int:
    try:
        amount = str(json.loads(header)["amount"])
        if amount.startswith("$"):
            return parse_dollars(amount)
        if amount.isdigit():
            return to_micros(int(amount), asset.decimals)
    except (ValueError, LookupError, TypeError):
        pass
    forms = '{"amount": "$0.003"}, or in atomic units {"amount": "3000"}'
    raise InputError("bad_amount", f"The header {_OVERRIDES_HEADER} must be such as {forms}.")


def _new_address() -> str:
    return checksummed(f"0x{secrets.token_hex(20)}")


def _default_content(request: httpx.Request) -> httpx.Response:
    return httpx.Response(200, json={"paid": True, "path": request.url.path})
