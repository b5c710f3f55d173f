"""The environment that the command gets: the way to the gateway, and none of our secrets."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path

from guard402.facade.config import Config
from guard402.facade.environment import CAP_VARIABLES
from guard402.io.destinations import LOCAL_NAME, is_public
from guard402.model.errors import InputError
from guard402.schemes.evm.wallet import EvmSigner
from guard402.schemes.solana.wallet import SolanaSigner
from guard402.store import is_postgres

# Any other variable of ours is removed, so that a new secret is safe by default.
_HARMLESS = {"GUARD402_HOME", "GUARD402_CONFIG", *CAP_VARIABLES}
_KEY_FORMS = (
    (re.compile(r"[0-9a-fA-F]{64}"), EvmSigner.from_key),
    (re.compile(r"[1-9A-HJ-NP-Za-km-z]{86,88}"), SolanaSigner.from_key),
)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_ROOT_VARIABLES = (
    "SSL_CERT_FILE",  # Go, httpx, urllib and aiohttp
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",  # Google's Python clients
    # These win over the ones above, if the user has set them.
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "NIX_SSL_CERT_FILE",
)
_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")  # Servers print the last as their own.


def without_secrets(
    inherited: Mapping[str, str], config: Config, wallets: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """Also returns the names that are not ours, but were removed for holding a secret of ours."""
    passphrase = inherited.get("GUARD402_PASSPHRASE", "").strip()
    urls = list(_secret_urls(config))

    def holds_a_secret(name: str, value: str) -> bool:
        return (
            (bool(passphrase) and value.strip() == passphrase)
            or (name == "PGPASSWORD" and is_postgres(config.store or ""))
            or any(url in value for url in urls)
            or any(address in wallets for address in _wallets_opened_by(value))
        )

    rest = {
        name: value
        for name, value in inherited.items()
        if name in _HARMLESS or not name.upper().startswith("GUARD402_")
    }
    copies = sorted(name for name, value in rest.items() if holds_a_secret(name, value))
    return {name: value for name, value in rest.items() if name not in copies}, copies


def through_gateway(
    inherited: Mapping[str, str], url: str, token: str, bundle: Path, *, allow_private: bool
) -> dict[str, str]:
    proxy = url.replace("://", f"://agent:{token}@")
    itself = [url.partition("://")[2]]  # for requests by prefix
    direct = itself if allow_private else dict.fromkeys([*_LOOPBACK, *_private_bypasses(inherited)])
    proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(direct)}
    return {
        **{name: text for name, text in inherited.items() if name.lower() not in _PROXY_VARIABLES},
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **dict.fromkeys(_ROOT_VARIABLES, str(bundle)),
        "NODE_USE_ENV_PROXY": "1",
        "GUARD402_GATEWAY": url,
        "GUARD402_TOKEN": token,
    }


def named_roots(inherited: Mapping[str, str]) -> list[Path]:
    """The files of roots that the user has named to any client."""
    return [Path(inherited[name]) for name in _ROOT_VARIABLES if inherited.get(name)]


def _secret_urls(config: Config) -> Iterator[str]:
    if config.store and is_postgres(config.store):
        yield config.store
    if config.alerts.webhook:
        yield config.alerts.webhook
    for urls in (config.rpc or {}).values():
        yield from urls


def _wallets_opened_by(text: str) -> Iterator[str]:
    """Goes by address, so that it also finds a copy of a key that we read from a file."""
    for form, from_key in _KEY_FORMS:
        for key in form.findall(text):
            with suppress(InputError):
                yield from_key(key).address


def _private_bypasses(inherited: Mapping[str, str]) -> Iterator[str]:
    """The entries of the user's NO_PROXY that the gateway would refuse to reach.

    The list was written for another proxy. Its other entries, and above all "*", would send
    sellers' requests around the gateway, where nothing pays them.
    """
    for name in ("no_proxy", "NO_PROXY"):
        yield from filter(_is_private, re.findall(r"[^\s,]+", inherited.get(name, "")))


def _is_private(entry: str) -> bool:
    host = re.sub(r"^\[(.*)\](:\d+)?$|^([^:]*):\d+$", r"\1\3", entry)
    with suppress(ValueError):
        network = ip_network(host, strict=False)
        return network.prefixlen > 0 and not any(map(is_public, (network[0], network[-1])))
    # A name with no dot, such as "db", is one that only a local network knows.
    return bool(re.fullmatch(r"\w[\w-]*", host) or LOCAL_NAME.fullmatch(host.lower()))
