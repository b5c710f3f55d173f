"""The config file, and the Guard arguments that it and the environment give."""

import os
import re
from collections.abc import Mapping
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from guard402.alerts.settings import AlertSinks
from guard402.chain.settings import urls_by_network
from guard402.facade import keys
from guard402.facade.environment import read_variable, store_in_environment, with_environment_caps
from guard402.io.folders import config_folder
from guard402.io.input_files import load_toml, read_settings
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.settings import Settings
from guard402.model.text import quoted
from guard402.opinions.settings import SecondOpinions
from guard402.policy.settings import Policy
from guard402.store import is_postgres, looks_like_a_url, memory_advice

ConfigPath = str | os.PathLike[str] | None

KEY_SETTINGS = ("keystore", "solana_key_file", "clear_memo")
_PATH_SETTINGS = ("store", "keystore", "solana_key_file")
# A secret in the wrong place would otherwise be quoted back in the error.
_SECRET = re.compile(r'(?<=://)[^\s"]+|[0-9A-Za-z]{64,}')
_NOT_A_PATH = re.compile(r"password=|\0|^[0-9A-Za-z]{64,}$")

Seconds = Annotated[float, Field(gt=0, le=limits.LONGEST_SETTING_SECONDS)]
RpcTable = Annotated[dict[str, tuple[str, ...]] | None, BeforeValidator(urls_by_network)]


class Config(Settings):
    """The config file. Each field, except `KEY_SETTINGS`, is the Guard argument of that name."""

    store: str | None = Field(default=None, repr=False)
    rpc: RpcTable = Field(default=None, repr=False)
    paid_timeout: Seconds | None = None
    retry_window: Seconds | None = None
    approval_wait: float = Field(default=0, ge=0, le=limits.LONGEST_SETTING_SECONDS)
    keystore: str | None = None
    solana_key_file: str | None = None
    clear_memo: bool = False
    task_memo: bool = True
    policy: Policy = Field(default_factory=Policy)
    alerts: AlertSinks = Field(default_factory=AlertSinks)
    opinions: SecondOpinions = Field(default_factory=SecondOpinions)

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments of Guard that it sets."""
        given = self.model_fields_set.difference(KEY_SETTINGS)
        return {name: getattr(self, name) for name in given}

    @property
    def keystore_path(self) -> Path:
        return Path(self.keystore) if self.keystore else config_folder() / "keystore.json"

    @property
    def key_settings(self) -> keys.KeySettings:
        # A keystore that the config names must exist. The default one need not.
        expected = self.keystore or os.path.lexists(self.keystore_path)
        solana = Path(self.solana_key_file) if self.solana_key_file else None
        return keys.KeySettings(self.keystore_path if expected else None, solana, self.clear_memo)


def config_path(path: ConfigPath = None) -> Path:
    return _named(path) or config_folder() / "config.toml"


def load_config(path: ConfigPath = None) -> Config:
    """Reads the config, with the environment on top. Raises InputError if either is invalid."""
    return with_environment(read_config(path))


def with_environment(config: Config) -> Config:
    update: dict[str, Any] = {}
    if (policy := with_environment_caps(config.policy)) is not config.policy:
        update["policy"] = policy
    if store := store_in_environment():
        update["store"] = store
    return config.model_copy(update=update)


def read_config(path: ConfigPath) -> Config:
    """Reads the file alone. Raises InputError if it is unreadable or invalid.

    The file is `path`, or else GUARD402_CONFIG, or else the one in the user's config folder. Only
    that last one may be absent.
    """
    file = config_path(path)
    # A dangling link is a config that has gone missing, and must not mean the default caps.
    if _named(path) is None and not os.path.lexists(file):
        return Config()
    return parse_config(read_settings(file, "config"), file)


def parse_config(text: str, file: Path) -> Config:
    """Raises InputError if `text`, which was read from `file`, is invalid."""
    try:
        document = load_toml(text)
        _check_places(document)
        config = Config(**document)
        return config.model_copy(update=_located(config, file.absolute().parent))
    except ValueError as error:
        problem = _SECRET.sub("…", str(error))
    raise InputError("bad_config", f"{file}: {problem}")


def guard_arguments(path: ConfigPath, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Returns Guard's arguments from the config, with `overrides` on top.

    If the overrides have `signers` or `check_only`, no key is read or unlocked.
    """
    config = load_config(path)
    arguments = config.arguments
    if "signers" not in overrides and not overrides.get("check_only"):
        arguments["signers"] = keys.signers(config.key_settings)
    return arguments | dict(overrides)


def wallet_addresses(path: ConfigPath = None) -> dict[str, str]:
    """Returns the address that would pay on each network family. It needs no passphrase."""
    return keys.addresses(load_config(path).key_settings)


def locked_signers(path: ConfigPath = None) -> list[keys.LockedSigner]:
    """Returns signers that unlock their keys only when they are asked to sign."""
    settings = load_config(path).key_settings
    return [keys.LockedSigner(*wallet, settings) for wallet in keys.addresses(settings).items()]


def policy_capped_at(path: ConfigPath, most: Decimal | None) -> Policy:
    """Returns the config's policy, with `per_payment` lowered to `most` if that is less."""
    policy = load_config(path).policy
    if most is None or (policy.per_payment is not None and policy.per_payment <= most):
        return policy
    capped = policy.model_copy(update={"per_payment": most})
    capped._set_by = policy._set_by | {"per_payment": "--max"}
    return capped


def _named(path: ConfigPath) -> Path | None:
    name = path or read_variable("GUARD402_CONFIG")
    if name == Path("-"):
        return name
    return Path(name).expanduser().absolute() if name else None


def _located(config: Config, folder: Path) -> dict[str, Any]:
    """Returns the settings that are paths, resolved against the config's own folder."""
    paths: dict[str, Any] = {}
    for name in _PATH_SETTINGS:
        value = getattr(config, name)
        if value is None or (name == "store" and is_postgres(value)):
            continue
        if not value or looks_like_a_url(value) or _NOT_A_PATH.search(value):
            other = " or a postgresql:// URL" if name == "store" else ", and never a key"
            problem = f"{name}: It must be the path of a file{other}. {memory_advice(value)}"
            raise ValueError(problem.strip())
        paths[name] = _inside(folder, value)
    if config.alerts.file:
        file = _inside(folder, config.alerts.file)
        paths["alerts"] = config.alerts.model_copy(update={"file": file})
    return paths


def _inside(folder: Path, path: str) -> str:
    return str(folder / os.path.expanduser(path))  # noqa: PTH111 - never raises


def _check_places(document: dict[str, Any]) -> None:
    """Rejects a setting that is under the wrong heading, and says where it goes.

    The mistake is common, since in TOML a line belongs to the last heading above it.
    """
    places: dict[str, list[str]] = {"": list(Config.model_fields)}
    for name, field in Config.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            places[name] = list(field.annotation.model_fields)
    homes = {name: place for place in reversed(places) for name in places[place]}
    for place, known in places.items():
        table = document.get(place) if place else document
        for name in table if isinstance(table, dict) else ():
            nearest = get_close_matches(name.lower(), homes, n=1)
            if nearest and nearest[0] not in known:
                raise ValueError(
                    f"Unknown setting {quoted(name)} {_where(place)}. "
                    f'"{nearest[0]}" goes {_where(homes[nearest[0]])}.'
                )


def _where(place: str) -> str:
    return f"under [{place}]" if place else "at the top of the file, above every [heading]"
