"""The parts of a challenge that count as its terms, and how they differ between two quotes.

The order of the options does not count, nor do values that are new in every quote.
"""

from collections.abc import Iterator
from typing import NamedTuple

from guard402.model import reasons
from guard402.model.challenge import Challenge
from guard402.model.diff_criteria import TOKEN_ACCOUNT_KEYS
from guard402.model.digests import digest
from guard402.model.encoding import text_at
from guard402.model.findings import Finding
from guard402.model.limits import DAY
from guard402.model.networks import network_name
from guard402.model.option import Option, OptionKey
from guard402.model.text import excerpt
from guard402.policy.drift.matching import match_options

# Some sellers put a Unix time in maxTimeoutSeconds, which differs in every quote.
_LONGEST_TIMEOUT = 365 * DAY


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
    """Returns a digest that is equal for challenges with the same terms. Stores keep it."""
    terms = [terms_of(challenge, option) for option in challenge.options]
    # All the options may share one description, and it may fill the body.
    brief = {text: digest(text) for text in {entry.description for entry in terms}}
    return digest(sorted(_stored_text(entry, brief[entry.description]) for entry in terms))


def _stored_text(terms: Terms, description_digest: str) -> str:
    # Users' stores hold digests of exactly this text, which is how release 0.1.0 printed its
    # classes. Never edit it to follow a rename: no stored quote or hold would match again.
    key = terms.key
    return (
        f"Terms(key=OptionKey(scheme={key.scheme!a}, network={key.network!a},"
        f" asset={key.asset!a}, method={key.method!a}), amount={terms.amount!a},"
        f" payee={terms.payee!a}, token_account={terms.token_account!a},"
        f" timeout_seconds={terms.timeout_seconds!a}, description={description_digest!a},"
        f" memo={terms.memo!a})"
    )


def other_changes(before: Challenge, after: Challenge, *, same_request: bool) -> list[Finding]:
    """Returns one alert for all changes except to price and payee, which judging.py has."""
    old, new = ([terms_of(side, option) for option in side.options] for side in (before, after))
    matches = match_options(old, new, lambda terms: terms.key)
    changes = [f"{_name(key)} was added" for key, match in matches.items() if not match.old]
    changes += [f"{_name(key)} was removed" for key, match in matches.items() if not match.new]
    fields = {field for match in matches.values() if all(match) for field in _moved(*match)}
    if not same_request:
        fields.discard("description")  # It often quotes the request.
    changes += [f"{field} changed" for field in sorted(fields)]
    if not changes:
        return []
    return [reasons.TERMS_CHANGE.failed(f"the terms moved: {excerpt('; '.join(changes), 400)}")]


def _moved(old: list[Terms], new: list[Terms]) -> Iterator[str]:
    for field in ("token_account", "timeout_seconds", "description", "memo"):
        if {getattr(terms, field) for terms in old} != {getattr(terms, field) for terms in new}:
            yield field


def _name(key: OptionKey) -> str:
    return f"{key.scheme} {key.asset} on {network_name(key.network)}"
