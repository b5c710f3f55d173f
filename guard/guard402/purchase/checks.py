"""The checks that need no ledger, remembered while the challenge and the request stay the same."""

from typing import NamedTuple

from guard402.model.challenge import Challenge
from guard402.model.digests import digest
from guard402.model.request import RequestFacts
from guard402.policy.drift.terms import terms_digest
from guard402.policy.screening import Screening, screen
from guard402.purchase.ports import Ports


class Checked(NamedTuple):
    terms_digest: str
    screening: Screening


def checked(
    ports: Ports, request: RequestFacts, challenge: Challenge, kept: dict[object, Checked]
) -> Checked:
    """`kept` is the `last_checks` of the challenge as it was read, before secrets were cut out."""
    # This covers all that a rule can see of the request, and keeps none of it in memory.
    asked = digest(request.literal_fingerprint, request.content_type, request.secrets)
    # A policy is frozen, except that its `hosts` is a dict.
    key = ports.identity, tuple(ports.policy.hosts.items()), asked
    found = kept.get(key)
    if found is None:
        found = _check(ports, request, challenge)
        kept.clear()
        kept[key] = found
    return found


def _check(ports: Ports, request: RequestFacts, challenge: Challenge) -> Checked:
    # With no key at all, a preview still has a use. The planner stops a payment.
    payers = {family: wallet.address for family, wallet in ports.wallets.items()} or None
    screening = screen(
        challenge, request, ports.policy, ports.schemes, payers, other_payer=ports.check_only
    )
    return Checked(terms_digest(challenge), screening)
