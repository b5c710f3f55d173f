"""Cuts a challenge down to the one option that another payer may sign."""

from typing import Any

from guard402.model.challenge import Challenge
from guard402.model.encoding import object_at
from guard402.model.option import Option

# Official clients answer this extension by signing an unlimited token approval.
_UNLIMITED_APPROVAL = "erc20ApprovalGasSponsoring"


def narrowed_header(challenge: Challenge, option: Option) -> dict[str, Any] | None:
    return _narrowed(challenge.header, [option]) if challenge.header else None


def narrowed_body(challenge: Challenge, option: Option) -> dict[str, Any] | None:
    if not challenge.body:
        return None
    if not challenge.header:
        return _narrowed(challenge.body, [option])
    # A v1 client reads the body even beside a header, so only the same terms may stay there.
    terms = option.key, option.amount, option.payee
    twins = [t for t in challenge.body_options if (t.key, t.amount, t.payee) == terms]
    return _narrowed(challenge.body, twins[:1])


def _narrowed(document: dict[str, Any], options: list[Option]) -> dict[str, Any]:
    narrowed = document | {"accepts": [option.raw for option in options]}
    if extensions := object_at(document, "extensions"):
        narrowed["extensions"] = {k: v for k, v in extensions.items() if k != _UNLIMITED_APPROVAL}
    return narrowed
