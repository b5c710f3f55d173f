"""The parts of a challenge whose change is news. Per-quote values and order are left out."""

from collections.abc import Iterator
from typing import NamedTuple

from guard402.model import reasons
from guard402.model.challenge import Challenge
from guard402.model.digests import digest
from guard402.model.encoding import text_at
from guard402.model.findings import Finding
from guard402.model.limits import DAY
from guard402.model.networks import network_name
from guard402.model.option import Option, OptionKey
from guard402.model.text import excerpt

# Some sellers put a Unix time in maxTimeoutSeconds, which differs in every quote.
_LONGEST_TIMEOUT = 365 * DAY
TOKEN_ACCOUNT_KEYS = ("usdc_token_account", "token_account", "tokenAccount")


class Terms(NamedTuple):
    key: OptionKey
    amount: int | None
    payee: str
    token_account: str
    timeout_seconds: int | None
    description: str
    memo: str  # its form, since the value is new in every quote


def memo_form(memo: str) -> str:
    if not memo:
        return "absent"
    if len(memo) < 8:
        return "short"
    return "prefixed-opaque" if ":" in memo[1:] else "opaque"


def terms_of(challenge: Challenge, option: Option) -> Terms:
    accounts = (text_at(option.extra, key) for key in TOKEN_ACCOUNT_KEYS)
    return Terms(
        key=option.key,
        amount=option.amount,
        payee=option.payee,
        token_account=next(filter(None, accounts), ""),
        timeout_seconds=option.timeout and min(option.timeout, _LONGEST_TIMEOUT),
        description=challenge.description(option),
        memo=memo_form(text_at(option.extra, "memo")),
    )


def terms_digest(challenge: Challenge) -> str:
    """Equal for two challenges that differ only in what is not drift."""
    terms = [terms_of(challenge, option) for option in challenge.options]
    # All the options may share one description, and it may fill the body.
    brief = {text: digest(text) for text in {entry.description for entry in terms}}
    return digest(sorted(ascii(t._replace(description=brief[t.description])) for t in terms))


def other_changes(before: Challenge, after: Challenge, *, same_request: bool) -> list[Finding]:
    """One alert for all that moved besides price and payee, which drift judges."""
    old, new = _by_key(before), _by_key(after)
    changes = [f"{_name(key)} was added" for key in new if key not in old]
    changes += [f"{_name(key)} was removed" for key in old if key not in new]
    fields = {field for key in old.keys() & new.keys() for field in _moved(old[key], new[key])}
    if not same_request:
        fields.discard("description")  # It often quotes the request.
    changes += [f"{field} changed" for field in sorted(fields)]
    if not changes:
        return []
    return [reasons.TERMS_CHANGE.failed(f"the terms moved: {excerpt('; '.join(changes), 400)}")]


def _by_key(challenge: Challenge) -> dict[OptionKey, list[Terms]]:
    grouped: dict[OptionKey, list[Terms]] = {}
    for option in challenge.options:
        grouped.setdefault(option.key, []).append(terms_of(challenge, option))
    return grouped


def _moved(old: list[Terms], new: list[Terms]) -> Iterator[str]:
    for field in ("token_account", "timeout_seconds", "description", "memo"):
        if {getattr(terms, field) for terms in old} != {getattr(terms, field) for terms in new}:
            yield field


def _name(key: OptionKey) -> str:
    return f"{key.scheme} {key.asset} on {network_name(key.network)}"
