"""The dollar stablecoins that we know. Decimals and signing domains come only from here.

docs/reference/policy.md explains the `source` of each row of assets.csv. The rows' order is also
the default order of networks, so a new network goes at the end.
"""

import csv
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from guard402.model.addresses import canonical_address, is_evm_address, is_solana_address
from guard402.model.money import to_decimal, to_micros
from guard402.model.networks import BASE, EVM, SOLANA, SOLANA_MAINNET, family_of
from guard402.model.settings import Network, Settings


class Asset(Settings):
    """A token that is worth one dollar.

    List your own in `Policy.assets`.

    Attributes:
        network: An EVM or Solana network, by name ("base") or CAIP-2 id ("eip155:8453"). It is kept
            as the id.
        address: The token's contract on an EVM network, or its mint on Solana.
        symbol: The name to show, such as "USDC".
        decimals: How many decimal places the token has. With 6, an amount of 10000 is $0.01.
        eip712_name: The name in the token's signing domain. An EIP-3009 token needs it.
        eip712_version: The version in that domain. An EIP-3009 token needs it too.
        standard: How the token moves: "eip3009" or "permit2" on an EVM network, and "token" or
            "token-2022" on Solana.
        testnet: Whether it is test money, which budgets count apart from real money.

    Raises:
        InputError: A field is missing, unknown or malformed, or does not suit the network.
    """

    network: Network
    address: str
    symbol: str
    decimals: Annotated[int, Field(ge=0, le=36)]
    eip712_name: str = ""
    eip712_version: str = ""
    standard: Literal["eip3009", "permit2", "token", "token-2022"] = "eip3009"
    testnet: bool = False

    @model_validator(mode="after")
    def _is_signable(self) -> Self:
        family, _, reference = self.network.partition(":")
        if family == EVM and reference.isascii() and reference.isdigit():
            self._check_evm()
        elif family == SOLANA:
            self._check_solana()
        else:
            raise ValueError("An asset's network must be eip155:<chain id> or solana:<genesis>.")
        return self

    def _check_evm(self) -> None:
        if not is_evm_address(self.address):
            raise ValueError("An EVM asset's address is 0x and 40 hex digits.")
        if self.standard not in ("eip3009", "permit2"):
            raise ValueError('An EVM asset has standard "eip3009" or "permit2".')
        if self.standard == "eip3009" and not (self.eip712_name and self.eip712_version):
            raise ValueError("An EIP-3009 asset needs eip712_name and eip712_version.")

    def _check_solana(self) -> None:
        if not is_solana_address(self.address):
            raise ValueError("A Solana asset's address is its mint, in base58.")
        if self.standard not in ("token", "token-2022"):
            raise ValueError('A Solana asset needs standard = "token" or "token-2022".')

    @property
    def family(self) -> str:
        """The family of the token's network: "eip155" or "solana"."""
        return family_of(self.network)


class AssetTable:
    """The built-in assets and the user's own. The user's entry wins if both list a token."""

    def __init__(self, extra: Iterable[Asset] = ()) -> None:
        self._assets = {
            (asset.network, canonical_address(asset.address)): asset
            for asset in (*_built_in(), *extra)
        }
        self.networks = tuple(dict.fromkeys(network for network, _ in self._assets))
        # The order in which networks are chosen when the policy gives none.
        self.preferred_networks = (BASE, SOLANA_MAINNET, *self.networks)

    def find(self, network: str, address: str) -> Asset | None:
        return self._assets.get((network, canonical_address(address)))

    def has_real_money(self, networks: Collection[str]) -> bool:
        """Whether any of these networks is known, and is no testnet."""
        return any(asset.network in networks and not asset.testnet for asset in self)

    def dollars(self, network: str, address: str, amount: int | None) -> Decimal | None:
        """Returns an atomic amount in dollars, or None if the token or the amount is unknown."""
        asset = self.find(network, address)
        if asset is None or amount is None:
            return None
        return to_decimal(to_micros(amount, asset.decimals))

    def __iter__(self) -> Iterator[Asset]:
        return iter(self._assets.values())


@cache
def _built_in() -> tuple[Asset, ...]:
    # These rows are not validated here, since that would load solders for every EVM user. A test
    # validates them instead.
    rows = Path(__file__).with_name("assets.csv").read_text(encoding="utf-8").splitlines()
    assets = []
    for row in csv.DictReader(rows):
        fields: dict[str, Any] = row
        fields.update(decimals=int(row["decimals"]), testnet=row.pop("kind") == "testnet")
        del fields["source"]
        assets.append(Asset.model_construct(**fields))
    return tuple(assets)
