"""One span for each purchase. It holds no path, query, signature or text of a seller's."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from guard402.alerts.telemetry.counters import Attributes, count_decision, money_attributes
from guard402.alerts.telemetry.providers import never_raising, provider
from guard402.model.addresses import is_transaction_id
from guard402.model.errors import GuardError
from guard402.model.labels import run_id_of
from guard402.model.money import MICROS
from guard402.model.request import RequestFacts
from guard402.policy.settings import Policy, asset_table
from guard402.purchase.decision import Decision
from guard402.purchase.payment import Purchase
from guard402.purchase.ports import Attribution
from guard402.purchase.trace import Trace

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import Span

_traceparent: ContextVar[str | None] = ContextVar("guard402_traceparent", default=None)


@contextmanager
def under_remote_caller(traceparent: str | None) -> Iterator[None]:
    """Puts purchases under the span that a W3C `traceparent` header names, if it is valid."""
    token = _traceparent.set(traceparent)
    try:
        yield
    finally:
        _traceparent.reset(token)


@never_raising
def trace_of(policy: Policy, request: RequestFacts, attribution: Attribution) -> Trace | None:
    if provider("tracer") is None and provider("meter") is None:
        return None
    return _PurchaseTrace(policy, request, attribution)


class _PurchaseTrace(Trace):
    """The span starts when there is first something to tell, so a free call has none.

    It is current only inside `running`, which begins and ends in the caller's own call. A streamed
    purchase ends later, perhaps in another task, and that touches no context.
    """

    def __init__(self, policy: Policy, request: RequestFacts, attribution: Attribution) -> None:
        self._policy, self._kind, self._parent = policy, attribution.kind, _caller()
        self._asked = _known(
            {
                "server.address": request.host,
                "gen_ai.agent.name": attribution.agent,
                "guard402.run": attribution.run and run_id_of(attribution.run),
                "guard402.task": attribution.task,
                "guard402.kind": attribution.kind,
            }
        )
        self._span: Span | None = None
        self._learnt: Attributes = {}  # goes on the span as it ends
        self._error: str | None = None
        self._payments = 0
        self._is_running = self._awaits_ending = self._has_ended = False

    @contextmanager
    def running(self) -> Iterator[None]:
        self._is_running, token = True, self._attach()
        try:
            yield
        except BaseException as error:
            self.note_error(error)
            self._awaits_ending = False
            raise
        finally:
            self._is_running = False
            self._detach(token)
            self._end_if_over()

    @never_raising
    def note_decision(self, decision: Decision) -> None:
        asset = asset_table(self._policy).find(decision.network or "", decision.asset or "")
        counted = {"guard402.reason": decision.code, "guard402.testnet": asset and asset.testnet}
        self._decided(decision.verdict, _known(counted))
        self._learnt |= _known(
            {
                "guard402.hold.id": decision.id,
                "guard402.network": decision.network,
                "guard402.pay_to": decision.pay_to,
                "guard402.usd": None if decision.usd is None else float(decision.usd),
            }
        )
        self._error = decision.code
        self._end_if_over()

    @never_raising
    def note_payment(self, purchase: Purchase, *, is_resend: bool) -> None:
        self._error, self._awaits_ending = None, True
        self._payments += 1
        testnet: Attributes = {"guard402.testnet": bool(purchase.testnet)}
        self._decided("resend" if is_resend else "pay", testnet)
        self._learnt |= _of_payment(purchase)

    def note_error(self, error: BaseException) -> None:
        """Only its code or its type, since a message may hold a URL or a seller's words."""
        name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
        self._error = error.code if isinstance(error, GuardError) else name

    @never_raising
    def note_ending(self, purchase: Purchase, ending: str) -> None:
        outcome = "accepted" if ending == "delivered" and purchase.pending else ending
        self._learnt |= _of_payment(purchase) | {"guard402.outcome": outcome}
        if ending != "delivered" and self._error is None:
            is_status = ending == "failed" and (purchase.http_status or 0) >= 400
            self._error = str(purchase.http_status) if is_status else ending
        self._awaits_ending = False
        self._end_if_over()

    def _decided(self, verdict: str, attributes: Attributes) -> None:
        attributes = attributes | {"guard402.verdict": verdict, "guard402.kind": self._kind}
        self._learnt = dict(attributes)  # After a rebuy, the span tells of the last decision.
        count_decision(attributes)

    def _started(self) -> "Span | None":
        if self._span is None and (tracers := provider("tracer")) is not None:
            tracer = _tracer(tracers)
            self._span = tracer.start_span(
                "guard402.purchase", self._parent, attributes=self._asked
            )
        return self._span

    @never_raising
    def _attach(self) -> Any:
        if (span := self._started()) is None:
            return None
        from opentelemetry import context, trace

        return context.attach(trace.set_span_in_context(span))

    @never_raising
    def _detach(self, token: Any) -> None:
        from opentelemetry import context

        if token is not None:
            context.detach(token)

    @never_raising
    def _end_if_over(self) -> None:
        if self._is_running or self._awaits_ending or self._has_ended:
            return
        self._has_ended = True
        if (span := self._started()) is None:
            return
        from opentelemetry.trace import StatusCode

        more = {"http.request.resend_count": self._payments or None, "error.type": self._error}
        span.set_attributes(_known({**self._learnt, **more}))
        if self._error:
            span.set_status(StatusCode.ERROR)
        span.end()


def _caller() -> "Context":
    """The current span comes first: for a service's fee, that is the purchase that needs it."""
    from opentelemetry import context, trace

    current, header = context.get_current(), _traceparent.get()
    if header is None or trace.get_current_span().get_span_context().is_valid:
        return current
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator().extract({"traceparent": header}, current)


def _of_payment(purchase: Purchase) -> Attributes:
    return _known(
        {
            **money_attributes(purchase),
            "guard402.payment.id": purchase.id,
            "guard402.pay_to": purchase.pay_to,
            "guard402.usd": purchase.micros / MICROS,
            "guard402.state": purchase.state,
            "guard402.transaction": purchase.tx if is_transaction_id(purchase.tx or "") else None,
        }
    )


def _known(attributes: dict[str, Any]) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


@lru_cache(maxsize=1)
def _tracer(tracers: Any) -> Any:
    return tracers.get_tracer("guard402")
