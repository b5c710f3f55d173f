"""What became of a command's requests: what was spent, and what was refused or held."""

from dataclasses import dataclass, replace
from decimal import Decimal

from guard402.facade.guard import Guard
from guard402.facade.run import Run
from guard402.model.errors import GuardError
from guard402.model.json_form import JsonForm
from guard402.purchase.decision import Decision
from guard402.reports.usage import Totals
from guard402.store.selection import Selection

_ONLY_ITS_OWN_TOKEN = "Under guard402 run, the only token is the one in $GUARD402_TOKEN."


@dataclass(frozen=True, slots=True)
class Refusals(JsonForm):
    """Those for one reason, in the words of the first. The gateway's own name no endpoint."""

    code: str
    endpoint: str | None
    message: str
    fix: str
    times: int = 1


@dataclass(frozen=True, slots=True)
class Spending(JsonForm):
    """Dollars, as `guard402 payments` adds them up."""

    settled: Decimal
    at_risk: Decimal

    @property
    def counted(self) -> Decimal:
        return self.settled + self.at_risk


@dataclass(frozen=True, slots=True)
class Summary(JsonForm):
    """How a command ended. The money is its whole run's, and the rest is its own.

    Attributes:
        requests: How many came to the gateway.
        seller_reason: The latest reason that a seller gave for an undelivered payment.
        holds: Those that still wait.
    """

    run: str
    agent: str | None
    exit_code: int
    requests: int
    payments: int
    undelivered: int
    seller_reason: str | None
    totals: Spending
    testnet_totals: Spending
    remaining: Decimal | None
    holds: list[Decision]
    refusals: list[Refusals]


class Tally:
    """Notes what the store does not. A loop may be refused for hours, so it keeps only counts."""

    def __init__(self) -> None:
        self._requests = 0
        self._refusals: dict[str, Refusals] = {}
        self._hold_ids: set[str] = set()

    def note_request(self, origin: str) -> None:
        self._requests += 1

    def note_decision(self, decision: Decision) -> None:
        if decision.verdict == "hold" and decision.id:
            self._hold_ids.add(decision.id)
        elif decision.verdict != "pay":
            why = decision.findings[0]
            self._count(Refusals(why.rule, decision.endpoint, why.message, why.fix))

    def note_error(self, error: GuardError) -> None:
        fix = _ONLY_ITS_OWN_TOKEN if error.code == "bad_token" else error.fix
        self._count(Refusals(error.code, None, error.message, fix))

    def _count(self, refusal: Refusals) -> None:
        first = self._refusals.get(refusal.code)
        self._refusals[refusal.code] = replace(first, times=first.times + 1) if first else refusal

    def summary(self, guard: Guard, run: Run, agent: str | None, exit_code: int) -> Summary:
        totals, undelivered, seller_reason = Totals(), 0, None
        signed = totals.counting(guard._books.payments(Selection(run._key)))
        payments = sum(payment.state != "lapsed" for payment in signed)
        for payment in guard._books.payments(Selection(run._key, undelivered=True)):
            undelivered += 1
            seller_reason = payment.seller_reason or seller_reason
        if self._requests:  # Some clients, such as git, send their token only once they are asked.
            self._refusals.pop("no_token", None)
        return Summary(
            run=run.id,
            agent=agent,
            exit_code=exit_code,
            requests=self._requests,
            payments=payments,
            undelivered=undelivered,
            seller_reason=seller_reason,
            totals=Spending(*totals.settled_and_at_risk(testnet=False)),
            testnet_totals=Spending(*totals.settled_and_at_risk(testnet=True)),
            remaining=run.remaining,
            holds=[hold for hold in guard.holds() if hold.id in self._hold_ids],
            refusals=list(self._refusals.values()),
        )
