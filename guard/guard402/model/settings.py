"""The base of every model that users fill in, in code or in TOML."""

import re
from decimal import Decimal
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from guard402.model.addresses import canonical_address, is_evm_address, is_solana_address
from guard402.model.errors import InputError
from guard402.model.money import parse_dollars, to_decimal
from guard402.model.networks import SLUGS, canonical_network
from guard402.model.text import excerpt, quoted

CAIP2 = re.compile(r"[-a-z0-9]{3,8}:[-_a-zA-Z0-9]{1,32}")


class Settings(BaseModel):
    """Frozen settings that refuse unknown names, so a misspelt cap never means no cap."""

    model_config = ConfigDict(
        frozen=True, str_strip_whitespace=True, hide_input_in_errors=True, defer_build=True
    )

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = "\n".join(map(_describe, error.errors()))
            raise InputError("bad_setting", problems) from None

    @model_validator(mode="before")
    @classmethod
    def _only_known_names(cls, values: Any) -> Any:
        for name in values if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                hint = did_you_mean(str(name), list(cls.model_fields))
                raise ValueError(f"Unknown setting {quoted(name)}. {hint}")
        return values


def did_you_mean(name: str, choices: list[str]) -> str:
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.4)
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Choose from: {', '.join(choices)}."


def _describe(problem: ErrorDetails) -> str:
    place = ".".join(map(excerpt, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def _cap(value: object) -> Decimal | None:
    # TOML has no null, so a cap that is on by default is lifted with "off".
    if value is None or str(value).strip().lower() == "off":
        return None
    return to_decimal(parse_dollars(value))


def parse_network(name: str) -> str:
    """The CAIP-2 id of a network that a user names."""
    network = canonical_network(name)
    if not CAIP2.fullmatch(network):
        hint = did_you_mean(name, list(SLUGS))
        raise InputError("bad_network", f"Unknown network {quoted(name)}. {hint}")
    return network


def parse_address(value: object) -> str:
    """Returns the canonical form of an address that a user names."""
    address = canonical_address(str(value).strip())
    if not (is_evm_address(address) or is_solana_address(address)):
        raise ValueError(f"{quoted(value)} is not an EVM or Solana address.")
    return address


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Cap = Annotated[Decimal | None, BeforeValidator(_cap)]
Network = Annotated[str, AfterValidator(parse_network)]
OneOrMany = BeforeValidator(_listed)
LowerCase = BeforeValidator(_lower_case)
