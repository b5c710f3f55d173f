"""Reads the `rpc` setting. No message repeats a URL, since it may hold a key."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal
from urllib.parse import urlsplit

from guard402.model.errors import InputError
from guard402.model.networks import EVM, SLUGS, SOLANA, network_name
from guard402.model.request import DEFAULT_PORTS
from guard402.model.settings import parse_network

RpcSetting = Mapping[str, str | Sequence[str]] | Literal["public"] | None

_NETWORK = re.compile(rf"{EVM}:[1-9][0-9]{{0,19}}|{SOLANA}:[0-9A-Za-z]{{32}}")
_EXAMPLE = 'For example: rpc = {"base": ["https://…", "https://…"]}, or rpc = "public".'


def urls_by_network(setting: object) -> dict[str, list[str]]:
    if setting is None:
        return {}
    if _is_public(setting):
        setting = PUBLIC_RPCS
    if not isinstance(setting, Mapping):
        raise _bad('rpc is "public", or maps each network to its URLs.')
    found: dict[str, dict[object, str]] = {}
    for name, entries in setting.items():
        network = _network(name)
        for url in _urls(network, entries):
            found.setdefault(network, {}).setdefault(_identity(network, url), url)
    return {network: list(urls.values()) for network, urls in found.items()}


def source_name(number: int, url: str) -> str:
    """Returns a name for an RPC that is safe to show, such as "rpc1 (base.org)".

    It omits the path, the query, the password and the subdomain, where providers put keys.
    """
    host = urlsplit(url).hostname or ""
    is_address = ":" in host or host.replace(".", "").isdigit()
    return f"rpc{number} ({host if is_address else '.'.join(host.split('.')[-2:])})"


def _is_public(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "public"


def _network(name: object) -> str:
    if isinstance(name, str) and "/" not in name:
        network = parse_network(name)
        if _NETWORK.fullmatch(network):
            return network
    raise _bad('Each key of rpc is a network, such as "base" or "eip155:8453".')


def _urls(network: str, entries: object) -> list[str]:
    entries = [entries] if isinstance(entries, str) else entries
    if not (isinstance(entries, list | tuple) and all(isinstance(url, str) for url in entries)):
        raise _bad(f"rpc for {network_name(network)} is a URL, or a list of URLs.")
    urls: list[str] = []
    for entry in entries:
        urls += _public(network) if _is_public(entry) else [entry.strip()]
    return urls


def _public(network: str) -> Sequence[str]:
    for slug, urls in PUBLIC_RPCS.items():
        if SLUGS[slug] == network:
            return urls
    raise _bad(f"No public RPC is built in for {network_name(network)}: give its URL.")


def _identity(network: str, url: str) -> object:
    """Returns a key that is equal for two spellings of one URL.

    One RPC that is listed twice must not count as two that agree.
    """
    try:
        parts = urlsplit(url)
        port = None if parts.port == DEFAULT_PORTS.get(parts.scheme) else parts.port
        if parts.scheme in DEFAULT_PORTS and parts.hostname and len(url.split()) == 1:
            return parts.hostname.rstrip("."), port, parts.path.rstrip("/"), parts.query
    except ValueError:
        pass
    raise _bad(f"An rpc entry for {network_name(network)} is not one http or https URL.")


def _bad(message: str) -> InputError:
    return InputError("bad_setting", message, _EXAMPLE)


PUBLIC_RPCS = {
    "base": ("https://mainnet.base.org", "https://base-rpc.publicnode.com"),
    "base-sepolia": ("https://sepolia.base.org", "https://base-sepolia-rpc.publicnode.com"),
    "ethereum": ("https://ethereum-rpc.publicnode.com", "https://eth.drpc.org"),
    "polygon": ("https://polygon-bor-rpc.publicnode.com", "https://polygon.drpc.org"),
    "arbitrum": ("https://arb1.arbitrum.io/rpc", "https://arbitrum-one-rpc.publicnode.com"),
    "arbitrum-sepolia": (
        "https://sepolia-rollup.arbitrum.io/rpc",
        "https://arbitrum-sepolia-rpc.publicnode.com",
    ),
    "avalanche": (
        "https://api.avax.network/ext/bc/C/rpc",
        "https://avalanche-c-chain-rpc.publicnode.com",
    ),
    "celo": ("https://forno.celo.org", "https://celo-rpc.publicnode.com"),
    "sei": ("https://evm-rpc.sei-apis.com", "https://sei-evm-rpc.publicnode.com"),
    "monad": ("https://rpc.monad.xyz", "https://monad-mainnet.drpc.org"),
    "monad-testnet": ("https://testnet-rpc.monad.xyz", "https://monad-testnet.drpc.org"),
    "flare": ("https://flare-api.flare.network/ext/C/rpc", "https://flare.public-rpc.com"),
    "stable": ("https://rpc.stable.xyz",),
    "solana": ("https://api.mainnet-beta.solana.com", "https://solana-rpc.publicnode.com"),
    "solana-devnet": ("https://api.devnet.solana.com",),
}
