"""Asks hosted services about a purchase that our own checks allow. A service can only refuse it."""

import time
from collections.abc import Sequence
from functools import partial
from typing import cast

from guard402.io.folders import state_folder
from guard402.io.runtime import HttpRuntime
from guard402.model import reasons
from guard402.model.digests import digest
from guard402.model.findings import Finding
from guard402.model.money import cap_micros
from guard402.opinions import questions
from guard402.opinions.fees import FeeSender
from guard402.opinions.questions import OpinionRequest
from guard402.opinions.services.agent import AgentClient
from guard402.opinions.services.answers import ServiceError
from guard402.opinions.services.pacing import Pacing
from guard402.opinions.services.quote_diff import QuoteDiffClient
from guard402.opinions.services.readiness import ReadinessClient
from guard402.opinions.settings import SecondOpinions, ServiceSettings
from guard402.opinions.sharing import SharedOpinions
from guard402.opinions.triggers import Triggers, read_triggers
from guard402.opinions.verdicts import OPINION_SECONDS, Opinion
from guard402.policy.drift.terms import terms_digest
from guard402.policy.settings import host_policy
from guard402.purchase.holds import approval_terms
from guard402.purchase.ports import Attribution, Case, Ports, Runtime
from guard402.store.ledger import SqlStore

# An opinion takes this many waits at most: criteria, a turn, the pre-check, the 402, two sendings.
_WAITS_PER_OPINION = 6


class OpinionCollector:
    """Gets the second opinions that a guard's purchases need, caches them, and pays their fees."""

    def __init__(
        self, settings: SecondOpinions, ports: Ports, store: SqlStore, check_only: bool
    ) -> None:
        self._settings, self._ports, self._store = settings, ports, store
        self._services: dict[str, ServiceSettings] = {
            name: service
            for name in ("agent", "readiness", "quote_diff")
            if (service := getattr(settings, name)).in_flow
        }
        self._pacing = Pacing(state_folder() / "services")
        self._shared = SharedOpinions()
        self._check_only = check_only
        # With `check_only` no payment is booked, so this notes when each endpoint last passed.
        self._cleared: dict[str, float] = {}

    def sender(self, attribution: Attribution, fee_for: str | None = None) -> FeeSender:
        return FeeSender(self._ports, self._settings, self._pacing, attribution, fee_for)

    async def consult(self, case: Case, runtime: Runtime) -> Sequence[Finding]:
        """Asks each service that is due, until one refuses, and returns their findings."""
        triggers = await self._triggers(case, runtime)
        findings, asks = [], {}
        for name, service in self._services.items():
            if _is_due(service, triggers, case):
                try:
                    asks[name] = self._question(name, case, triggers)
                except ServiceError as error:
                    findings += self._findings(_unanswered(error), case)
        for name, question in asks.items():
            if _refuses(findings):
                break  # A further fee could change nothing.
            opinion = await self._ask(name, case, question, cast(HttpRuntime, runtime))
            findings += self._findings(opinion, case)
        if self._check_only and not _refuses(findings):
            self._cleared[case.request.endpoint] = time.time()
        return findings

    async def _triggers(self, case: Case, runtime: Runtime) -> Triggers:
        if {when for service in self._services.values() for when in service.when} <= {"always"}:
            return Triggers()
        host = host_policy(self._ports.policy, case.request)
        cleared_at = self._cleared.get(case.request.endpoint)
        read = partial(read_triggers, case=case, host=host, cleared_at=cleared_at)
        return await runtime.use_store(self._store, lambda: self._store.read(read))

    def _question(self, name: str, case: Case, triggers: Triggers) -> OpinionRequest:
        payer = self.sender(case.attribution, case.payment_id)
        send_query = self._settings.send_query
        if name == "agent":
            return questions.for_agent(AgentClient(payer), case, send_query)
        if name == "readiness":
            return questions.for_readiness(ReadinessClient(payer), case, send_query)
        return questions.for_diff(QuoteDiffClient(payer), case, triggers.previous, send_query)

    async def _ask(
        self, name: str, case: Case, question: OpinionRequest, runtime: HttpRuntime
    ) -> Opinion:
        async def ask() -> Opinion:
            try:
                return await question(runtime)
            except ServiceError as error:
                if error.code == "fee_refused":
                    raise  # It may be this agent's or run's own budget, so a waiter asks anew.
                return _unanswered(error)

        key = digest(name, approval_terms(case.request, case.quote), terms_digest(case.challenge))
        patience = _WAITS_PER_OPINION * self._settings.wait_seconds
        try:
            opinion = await self._shared.get(key, ask, runtime, patience)
        except ServiceError as error:
            return _unanswered(error)
        return opinion or Opinion("undecided", "another caller is still waiting for this opinion")

    def _findings(self, opinion: Opinion, case: Case) -> list[Finding]:
        query = case.request.query
        message = opinion.message.replace(query, "…") if len(query) > 1 else opinion.message
        if opinion.stance == "undecided":
            refuse = self._settings.if_no_answer == "refuse"
            fix = f"{opinion.fix}\n{reasons.OPINION_MISSING.fix}".strip()
            return [reasons.OPINION_MISSING.unknown(message, fix, blocking=refuse)]
        reason = {"no": reasons.OPINION_NO, "note": reasons.OPINION_NOTE}.get(opinion.stance)
        return [reason.failed(message)] if reason else []


def _is_due(service: ServiceSettings, triggers: Triggers, case: Case) -> bool:
    met = {"always": True, "first": triggers.first, "drift": triggers.drift}
    over_threshold = service.above is not None and case.quote.micros > cap_micros(service.above)
    return over_threshold or any(met[when] for when in service.when)


def _refuses(findings: list[Finding]) -> bool:
    return any(finding.blocking for finding in findings)


def _unanswered(error: ServiceError) -> Opinion:
    # Cache the failure only if asking again would cost a new fee. An undelivered fee is resent.
    bought = error.fee is not None and error.fee.delivered
    expiry = time.time() + OPINION_SECONDS if bought else 0
    message = f"{error.service} gave no opinion: {error.problem}"
    return Opinion("undecided", message, expiry, error.fix)
