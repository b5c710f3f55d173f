"""The exact payment that a "pay" verdict of `check` approves."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Self

from guard402.model.money import to_decimal
from guard402.model.option import Option
from guard402.model.times import iso, utc
from guard402.policy.screening import Quote

_DEFAULT_SECONDS = 60
_LAST_SECOND = 253_402_300_799  # of the year 9999


@dataclass(frozen=True, slots=True)
class ApprovedTerms:
    option: int  # its index in `accepts`
    scheme: str
    network: str
    asset: str
    symbol: str
    testnet: bool
    amount: int
    price: Decimal
    pay_to: str
    deadline: datetime
    deadline_source: str
    sha256: str

    @classmethod
    def of(cls, quote: Quote, probed_at: float) -> Self:
        option = quote.option
        deadline, source = _deadline(option, probed_at)
        return cls(
            option=option.index,
            scheme=option.scheme,
            network=option.network,
            asset=option.asset,
            symbol=quote.asset.symbol,
            testnet=quote.asset.testnet,
            amount=quote.amount,
            price=to_decimal(quote.micros),
            pay_to=option.pay_to,
            deadline=utc(int(min(max(deadline, 0), _LAST_SECOND))),
            deadline_source=source,
            sha256=terms_sha256(option),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "option": self.option,
            "scheme": self.scheme,
            "network": self.network,
            "asset": self.asset,
            "symbol": self.symbol,
            "asset_is_usdc": self.symbol == "USDC",
            "testnet": self.testnet,
            "amount": {"atomic": str(self.amount), "usd": str(self.price)},
            "amount_atomic": str(self.amount),
            "amount_usd": str(self.price),
            "pay_to": self.pay_to,
            "deadline": iso(self.deadline),
            "deadline_source": self.deadline_source,
        }


def terms_sha256(option: Option) -> str:
    """Hashes the terms as 402xAgent does, with the network as the seller wrote it, not CAIP-2."""
    network = option.raw["network"].strip().lower()
    terms = f"{network}|{option.key.asset}|{option.amount}|{option.payee}"
    return hashlib.sha256(terms.encode()).hexdigest()


def _deadline(option: Option, probed_at: float) -> tuple[float, str]:
    for holder in (option.raw, option.extra):
        declared = str(holder.get("validBefore", ""))
        if re.fullmatch(r"[0-9]{9,12}", declared):
            return int(declared), "validBefore"
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(declared)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), "validBefore"
    if option.timeout and option.timeout > 0:
        return probed_at + min(option.timeout, _LAST_SECOND), "maxTimeoutSeconds"
    return probed_at + _DEFAULT_SECONDS, "default_60s"
