"""The store, the run and the caps that environment variables give."""

import os
import re
from contextlib import suppress
from decimal import Decimal

from guard402.model.errors import InputError, MissingExtra
from guard402.model.labels import checked_label
from guard402.model.text import excerpt
from guard402.policy.settings import Policy
from guard402.store import is_postgres, looks_like_a_url, memory_advice, open_store

STORE_VARIABLE = "GUARD402_STORE"
CAP_VARIABLES = {
    f"GUARD402_{name.upper()}": name
    for name, field in Policy.model_fields.items()
    if field.annotation == Decimal | None or name == "payments_per_minute"
}
# A login, a key, or quotes that no shell removed. As a path, each would start a new budget.
_NOT_A_PATH = re.compile(r"""(?i):.*@|password=|^['"]|^[0-9a-z]{64,}$""")


def read_variable(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def run_in_environment() -> str | None:
    run = read_variable("GUARD402_RUN")
    return checked_label("GUARD402_RUN", run) if run else None


def store_in_environment() -> str | None:
    """Returns GUARD402_STORE, as a URL or an absolute path. Its errors never quote it."""
    store = read_variable(STORE_VARIABLE)
    if not store:
        return None
    if is_postgres(store):
        _check_url(store)
        return store
    if looks_like_a_url(store) or _NOT_A_PATH.search(store):
        problem = "It must be the path of a file or a postgresql:// URL, with no quotes around it."
        raise InputError("bad_setting", f"{STORE_VARIABLE}: {problem}", memory_advice(store))
    return os.path.abspath(os.path.expanduser(store))  # noqa: PTH100, PTH111 - never raise


def with_environment_caps(policy: Policy) -> Policy:
    """Returns `policy`, with each cap that a variable gives in place of its own."""
    _refuse_misspelt_caps()
    given = {name: variable for variable, name in CAP_VARIABLES.items() if read_variable(variable)}
    if not given:
        return policy
    policy = policy.model_copy(update={name: _cap(name, given[name]) for name in given})
    policy._set_by = given
    return policy


def _check_url(url: str) -> None:
    try:
        with suppress(MissingExtra):  # Whatever uses the store says so.
            open_store(url)  # It connects to nothing.
    except InputError as error:
        raise InputError(error.code, f"{STORE_VARIABLE}: {error.message}", error.fix) from None


def _cap(name: str, variable: str) -> object:
    text = read_variable(variable)
    try:
        return getattr(Policy(**{name: None if text.lower() == "off" else text}), name)
    except InputError as error:
        problem = error.message.removeprefix(f"{name}: ")
    # A secret in the wrong variable would otherwise be quoted back.
    if not re.fullmatch(r"[^:=@]{1,24}", text):
        problem = 'It must be a number, or "off".'
    raise InputError("bad_setting", f"{variable}: {problem}")


def _refuse_misspelt_caps() -> None:
    """As in the config, a misspelt cap must never mean no cap."""
    for variable in os.environ.keys() - CAP_VARIABLES:
        if variable.startswith("GUARD402_PER_") and read_variable(variable):
            fix = f"Choose from: {', '.join(CAP_VARIABLES)}."
            raise InputError("bad_setting", f"{excerpt(variable)} is not a cap.", fix)
