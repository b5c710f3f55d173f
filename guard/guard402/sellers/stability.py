"""Works out from the recorded probes how long an endpoint's terms have held."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from guard402.model.json_form import JsonForm
from guard402.model.limits import DAY
from guard402.model.option import Option
from guard402.model.probes import ProbedTerms
from guard402.model.times import utc

SUMMARISED_PROBES = 30


@dataclass(frozen=True, slots=True)
class Stability(JsonForm):
    """How long an endpoint's terms have held. `drift` means that the latest probe saw a change."""

    observations: int
    stable_for_days: int | None = None
    stable_since: datetime | None = None
    last_changed: datetime | None = None
    drift: bool | None = None


def summarise(probes: Sequence[ProbedTerms], network: str | None) -> Stability:
    """Summarises `probes`, which are newest first and start with the probe just made."""
    if not probes or not probes[0].terms:
        return Stability(len(probes))
    rows = [(row.at, row.terms_on(network)) for row in probes if row.terms]
    run = list(takewhile(lambda row: row[1] == rows[0][1], rows))
    since = run[-1][0]
    return Stability(
        observations=len(probes),
        stable_for_days=max(0, int((rows[0][0] - since) // DAY)),
        stable_since=utc(since),
        last_changed=utc(since) if len(run) < len(rows) else None,
        drift=len(run) == 1 if len(rows) > 1 else None,
    )


def payee_changed(probes: Sequence[ProbedTerms], option: Option) -> bool | None:
    """Compares the payee with the last earlier challenge's. None if that lacked this network."""
    earlier = next((row.terms for row in probes[1:] if row.terms), ())
    payees = [terms.pay_to for terms in earlier if terms.network == option.network]
    return option.payee not in payees if payees else None
