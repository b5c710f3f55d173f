"""Probes an endpoint, runs the rules on its answer and records it, for every unpaid command."""

import logging
import math
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from guard402.io.destinations import Destinations
from guard402.model import limits
from guard402.model.assets import Asset
from guard402.model.errors import GuardError
from guard402.model.probes import PaymentTerms, ProbedTerms
from guard402.model.request import RequestFacts
from guard402.policy.drift.terms import terms_digest
from guard402.policy.screening import Screening, screen
from guard402.policy.settings import Policy
from guard402.schemes.registry import SCHEMES
from guard402.sellers.check_ruling import rule_on
from guard402.sellers.expectations import Expected
from guard402.sellers.observation import Observation
from guard402.sellers.prober import Prober, Target
from guard402.sellers.quality import quality_of
from guard402.sellers.stability import SUMMARISED_PROBES
from guard402.store import StoreLocation, store_at
from guard402.store.ledger import SqlLedger, SqlStore

StoreSetting = StoreLocation | Literal[False]  # False keeps no record

STORE_REST_SECONDS = 30.0

_log = logging.getLogger("guard402")


class Inspection(NamedTuple):
    seen: Observation
    screening: Screening | None  # None without a challenge
    probes: list[ProbedTerms] | None  # this one and earlier ones; None without a store


def probe_policy(assets: Iterable[Asset]) -> Policy:
    """Only the rules apply to a probe. Caps and host lists apply when a guard pays."""
    return Policy(per_payment=None, assets=tuple(assets))


class Inspector:
    """Probes and records, and never signs. Threads may share one."""

    def __init__(
        self, allow_private: bool, timeout: float, assets: Iterable[Asset], store: StoreSetting
    ) -> None:
        self.prober = Prober(Destinations(allow_private), timeout)
        self.policy = probe_policy(assets)
        self._store: SqlStore | None = None
        self._resting_until = 0.0  # on the monotonic clock
        self._failing = False
        try:
            if store is not False:
                self._store = store_at(store)
        except GuardError as error:
            self._rest(error)

    def inspect(self, target: Target, *, is_a_guess: bool = False) -> Inspection:
        """A guess is not the request that the seller listed, so a miss is kept off its record."""
        seen = self.prober.probe(target)
        screening = None
        if seen.challenge and seen.answered:
            screening = screen(seen.challenge, seen.answered, self.policy, SCHEMES)
        if is_a_guess and seen.challenge is None:
            return Inspection(seen, None, None)
        return Inspection(seen, screening, self._record(target.describe(), seen, screening))

    def _record(
        self, request: RequestFacts, seen: Observation, screening: Screening | None
    ) -> list[ProbedTerms] | None:
        if self._store is None or time.monotonic() < self._resting_until:
            return None
        # What a caller expects says nothing about the seller, so it stays off the record.
        code, quality = rule_on(seen, screening, Expected()).code, quality_of(seen)
        terms = _terms(seen, screening)
        count = min(SUMMARISED_PROBES, limits.OBSERVATIONS_PER_ENDPOINT)

        def work(ledger: SqlLedger) -> list[ProbedTerms]:
            if seen.challenge and seen.answered and seen.status == 402:
                quoted = seen.challenge.without(request.secrets)
                ledger.quotes.record(seen.answered, quoted, terms_digest(quoted))
                if code.verdict == "pay":
                    ledger.probes.keep_evidence(seen.answered, terms)
            ledger.probes.record(request, seen.status, code, quality, terms)
            ledger.need_not_sync()
            earlier = ledger.probes.latest(request, count - 1)
            return [ProbedTerms(ledger.now, tuple(terms)), *earlier]

        try:
            probes = self._store.write(work)
        except GuardError as error:
            self._rest(error)
            return None
        self._failing = False
        return probes

    def _rest(self, error: GuardError) -> None:
        """Pauses recording, so that a scan does not wait for a locked store each time."""
        self._resting_until = max(self._resting_until, time.monotonic() + STORE_REST_SECONDS)
        if not self._failing:
            self._failing = True
            _log.warning("guard402 is keeping no history of this probe: %s", error.message)

    def close(self) -> None:
        self._resting_until = math.inf  # An interrupted scan leaves probes in flight.
        if self._store:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _terms(seen: Observation, screening: Screening | None) -> list[PaymentTerms]:
    if seen.challenge is None or screening is None:
        return []
    ranked = [*(quote.option for quote in screening.quotes), *seen.challenge.options]
    readable = (option for option in ranked if option.amount is not None and option.network)
    return list(dict.fromkeys(map(PaymentTerms.of, readable)))
