"""The MCP tools: all that a model may do with a guard. It cannot change the operator's limits."""

from collections.abc import AsyncIterator, Hashable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from decimal import Decimal
from typing import Any

import httpx
from anyio.lowlevel import checkpoint_if_cancelled

from guard402.facade.guard import Guard
from guard402.facade.headroom import Headroom
from guard402.facade.reloading import LiveGuard
from guard402.facade.roster import agent_named, payer_named
from guard402.io.destinations import Destinations
from guard402.io.pinning import AsyncPinnedTransport
from guard402.io.runtime import ASYNC
from guard402.model import limits
from guard402.model.encoding import dump_json, load_json
from guard402.model.errors import GuardError, InputError, StoreError
from guard402.model.json_form import Json
from guard402.model.money import Dollars, parse_dollars, to_decimal
from guard402.model.option import METERED
from guard402.policy.budgets import agent_budget_name
from guard402.purchase.errors import PaymentRefused
from guard402.purchase.payment import Payment, is_open_ceiling
from guard402.sellers.check import judge_check
from guard402.sellers.expectations import Expected
from guard402.sellers.inspector import Inspector, StoreSetting
from guard402.sellers.preflight import judge_preflight
from guard402.sellers.prober import Prober, Target
from guard402.serving.cancellations import JustDelivered
from guard402.serving.content import Content, KeptAnswers, image_in
from guard402.serving.fetch import AgentFetch, CappedPayer, Fetched
from guard402.serving.notes import job_note
from guard402.store.selection import Selection

_PAYMENT_FIELDS = (
    *("id", "created_at", "endpoint", "state", "delivered", "usd", "symbol", "network"),
    *("testnet", "pay_to", "transaction", "run", "kind"),
)
_METERED_FIELDS = ("scheme", "ceiling_usd", "at_ceiling")
_CEILING_NOTE = (
    "usd is the most that this metered call can cost. Budgets count all of it until the chain "
    "shows the real charge."
)
_NO_IMAGE = "The answer is not a whole PNG, JPEG, GIF or WebP image, so it is in body."


class AgentTools:
    """Each tool returns JSON, with an "error" if it failed. Bad arguments raise InputError."""

    def __init__(
        self,
        guard: Guard | LiveGuard,
        *,
        agent: str | None = None,
        run: str | None = None,
        budget: Dollars | None = None,
        allow_private: bool = False,
        store: StoreSetting = None,
    ) -> None:
        """`store` must be the guard's own store. Probes are recorded there."""
        if budget is not None and not run:
            raise InputError("usage", "A budget belongs to a run, so --budget needs --run.")
        self._guards = guard if isinstance(guard, LiveGuard) else LiveGuard(guard)
        with self._guards.use() as first:
            # The store keeps the budget, for every later guard too.
            self._booked_to = payer_named(first, agent, run, budget)._binding().attribution
        self._agent, self._run = self._booked_to.agent, run or None
        self._destinations, self._store = Destinations(allow_private), store
        self._kept, self._just_delivered = KeptAnswers(), JustDelivered()

    async def fetch(self, *arguments: Any, request_id: object = None) -> Json:
        """`fetching`, for a caller that has the result as soon as it is returned."""
        async with self.fetching(*arguments, request_id=request_id) as result:
            return result

    @asynccontextmanager
    async def fetching(
        self,
        url: str,
        method: str | None,
        headers: Mapping[str, str] | None,
        body: Any,
        max_price: Dollars | None = None,
        as_image: bool = False,
        *,
        request_id: object = None,
    ) -> AsyncIterator[Json]:
        """Yields the result. Paid content is delivered only if the block ends without an error.

        An image comes under "image", which the server takes out and sends as such.
        """
        method = method or ("GET" if body is None else "POST")
        cap, request = _checked_cap(max_price), self._request_name(request_id)
        self._just_delivered.forget(request)  # A client may use an id again.
        await ASYNC.call(self._guards.refresh)
        with self._guards.use() as guard:
            ignored = {} if cap is None else await ASYNC.call(self._idle_cap, guard, cap)
            payer = CappedPayer(payer_named(guard, self._agent, self._run), cap)
            call = AgentFetch(payer, self._destinations, self._transport())
            try:
                try:
                    fetched = await call.run(method, url, headers or {}, _encoded(body) or b"")
                except GuardError as error:
                    await call.drop_answer()
                    result = await _failed_fetch(guard, call, error)
                else:
                    result = _outcome(fetched) | await _fees(guard, fetched.payment)
                    result |= self._content(fetched, as_image)
                    if fetched.payment and not fetched.payment.delivered:
                        await call.deliver()  # It stays open, and a quick poll must find it free.
                yield with_ignored(result, ignored)
                await call.deliver()
                await checkpoint_if_cancelled()  # The SDK sends no result after a cancellation.
            except BaseException as error:
                if not isinstance(error, GeneratorExit):
                    await call.undo_delivery()
                raise
            if result["payment"] and result["payment"]["delivered"]:
                self._just_delivered.note(request, call)

    async def note_cancelled(self, request_id: object) -> None:
        """If that request's paid result has only just gone, a repeat is the same purchase."""
        await self._just_delivered.take_back(self._request_name(request_id))

    def _request_name(self, request_id: object) -> Hashable:
        return str(request_id)

    def _idle_cap(self, guard: Guard, max_price: Decimal) -> dict[str, str]:
        """Says so if `max_price` is too high to have any effect."""
        cap = guard.policy.per_payment
        if self._agent is not None:
            with suppress(StoreError):  # A free fetch needs no store.
                cap = Headroom.of(guard, agent_named(guard, self._agent), None).per_payment
        if cap is None or max_price <= cap:
            return {}
        return {"max_price": f"It can only lower the operator's cap, which is ${cap:,f}."}

    def _content(self, fetched: Fetched, as_image: bool) -> Json:
        is_whole = not fetched.cut_short and fetched.status != 206
        if as_image and is_whole and (image := image_in(fetched.content)):
            return {"encoding": "image", "more": None, "body": "", "image": image}
        page = self._kept.first_page(self._agent, Content.of(fetched.content, fetched.cut_short))
        return with_ignored(page, {"as_image": _NO_IMAGE} if as_image else {})

    def read_more(self, answer_id: str, offset: int) -> Json:
        return self._kept.page(self._agent, answer_id, offset)

    def preflight(self, url: str, method: str | None, body: Any, expected: Json) -> Json:
        terms, target = Expected(**expected), Target.of(url, method, _encoded(body))
        with self._newest_guard() as guard, self._inspector(guard) as inspector:
            result = judge_preflight(inspector.inspect(target).seen, terms, inspector.policy)
        return self._report(result.to_json())

    def check(self, url: str, method: str | None, body: Any, claimed: Json) -> Json:
        terms, target = Expected(**claimed), Target.of(url, method, _encoded(body))
        with self._newest_guard() as guard, self._inspector(guard) as inspector:
            result = judge_check(inspector.inspect(target), terms, guard.policy)
        return self._report(result.to_json())

    def budget(self) -> Json:
        """An agent gets no shared budgets, which would show what others spend, and where."""
        with self._newest_guard() as guard:
            agent = None if self._agent is None else agent_named(guard, self._agent)
            headroom = Headroom.of(guard, agent, self._run).to_json()
        if agent is None:
            return headroom
        own = [agent_budget_name(agent.name, period) for period in ("hour", "day", "month")]
        own += [f"run {self._run}"] if self._run else []
        return headroom | {"budgets": [row for row in headroom["budgets"] if row["name"] in own]}

    def payments(self, limit: int, undelivered: bool) -> Json:
        most = limits.TOOL_PAYMENTS_LISTED
        count = min(max(limit, 1), most)
        ignored = (
            {} if count == limit else {"limit": f"It is from 1 to {most}, so {count} was used."}
        )
        own = Selection(run_key=self._booked_to.run, agent=self._agent, undelivered=undelivered)
        with self._newest_guard() as guard:
            listed = list(map(_summary, guard._books.payments(own, count)))
        return with_ignored({"payments": listed}, ignored)

    @contextmanager
    def _newest_guard(self) -> Iterator[Guard]:
        self._guards.refresh()
        with self._guards.use() as guard:
            yield guard

    def _inspector(self, guard: Guard) -> Inspector:
        private = self._destinations.allow_private
        inspector = Inspector(private, limits.PROBE_SECONDS, guard.policy.assets, self._store)
        inspector.prober = self._prober()
        return inspector

    def _prober(self) -> Prober:
        return Prober(self._destinations)

    def _transport(self) -> httpx.AsyncBaseTransport:
        return AsyncPinnedTransport(self._destinations)

    def _report(self, report: Json) -> Json:
        """A report grows with the seller's challenge, so a long one is paged like any answer."""
        text = dump_json(report)
        if len(text) <= limits.TOOL_PAGE_CHARACTERS:
            return report
        page = self._kept.first_page(self._agent, Content(text, "text"))
        return {"verdict": report["verdict"]} | page


def with_ignored(result: Json, ignored: Mapping[str, str]) -> Json:
    """Adds arguments that had no effect, each with the reason."""
    return result | {"ignored": {**result.get("ignored", {}), **ignored}} if ignored else result


def _checked_cap(max_price: Dollars | None) -> Decimal | None:
    try:
        return None if max_price is None else to_decimal(parse_dollars(max_price))
    except InputError as error:
        raise InputError(error.code, f"max_price: {error.message}") from None


async def _failed_fetch(guard: Guard, call: AgentFetch, error: GuardError) -> Json:
    failure: Json = load_json(call.redacted(dump_json(_failure(error))))
    if isinstance(error, PaymentRefused):
        return failure | {"fees": [_summary(p) for p in error.paid if p.kind == "fee"]}
    return failure | await _fees(guard, getattr(error, "payment", None))


async def _fees(guard: Guard, payment: Payment | None) -> Json:
    """Lists what the hosted services charged for their opinions on `payment`."""
    fees = []
    if payment and guard._ports.opinions:
        with suppress(StoreError):  # It must not cost the caller content that is paid for.
            fees = await ASYNC.call(
                guard._store.read, lambda led: led.payments.fees_for(payment.id)
            )
    return {"fees": [_summary(fee.to_payment()) for fee in fees]}


def _outcome(fetched: Fetched) -> Json:
    payment = fetched.payment
    outcome: Json = {
        "status": fetched.status,
        "content_type": fetched.content_type,
        "headers": fetched.headers,
        "payment": payment and _summary(payment),
        "cut_short": fetched.cut_short,
    }
    if fetched.redirected_to:
        outcome["url"] = fetched.redirected_to
    if payment and fetched.status == 202:
        has_location = any(name.endswith("location") for name in fetched.headers)
        outcome["note"] = job_note(payment, has_location)
    if fetched.cut_short:
        outcome["note"] = "The answer was too long or too slow to keep whole. Ask for less."
        outcome["note"] += " The same call would pay again, and be cut again." if payment else ""
    if fetched.status >= 400:
        message = f"The seller answered {fetched.status}."
        if fetched.demand:
            message += f" {fetched.demand}"
        if payment and not payment.delivered:
            message += f" {fetched.retry_advice}"
        outcome["error"] = {"code": "http_error", "message": message}
    return outcome


def _failure(error: GuardError) -> Json:
    payment = getattr(error, "payment", None)
    details = error.to_json()
    return {
        "error": {name: details[name] for name in ("code", "message", "id") if details.get(name)},
        "payment": payment and _summary(payment),
    }


def _summary(payment: Payment) -> Json:
    """Leaves out the query, which may hold another program's API key, and the seller's words."""
    fields = payment.to_json()
    names = _PAYMENT_FIELDS + (_METERED_FIELDS if payment.scheme == METERED else ())
    summary = {name: fields[name] for name in names}
    return summary | {"note": _CEILING_NOTE} if is_open_ceiling(payment) else summary


def _encoded(body: Any) -> bytes | None:
    if body is None:
        return None
    return (body if isinstance(body, str) else dump_json(body)).encode(errors="replace")
