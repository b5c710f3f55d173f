"""Sends a call to a hosted service, and pays its fee through the purchase flow."""

import re
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from guard402.dialects.dialect import Dialect, find_challenge
from guard402.dialects.registry import HTTP_DIALECTS
from guard402.io.runtime import HttpRuntime
from guard402.model.challenge import Challenge
from guard402.model.encoding import dump_json
from guard402.model.errors import ChallengeError
from guard402.model.money import cap_micros, format_dollars, to_decimal, to_micros
from guard402.model.networks import EVM, SOLANA, network_name
from guard402.model.request import RequestFacts, describe_request
from guard402.opinions.services.answers import ServiceAnswer, ServiceError, failure
from guard402.opinions.services.client import MaxFee, ServiceCall
from guard402.opinions.services.http import ServiceHttp, ServiceResponse
from guard402.opinions.services.pacing import Pacing
from guard402.opinions.settings import SecondOpinions
from guard402.policy.budgets import fee_budget
from guard402.policy.settings import HostPolicy, Policy, asset_table, host_policy
from guard402.purchase.errors import PaymentRefused
from guard402.purchase.failure import PaymentFailed
from guard402.purchase.flow import Flow
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Attribution, Ports

SENDINGS = 2  # how many times one call may send the same authorization
RESEND_PAUSE = 0.25
LEAST_PAUSE_AFTER_FEE = 60  # in seconds, after a 429 to a fee that names no Retry-After
LEAST_RETRY_WINDOW = 900  # A shorter window could close a fee's purchase before its resend.

_CAP_SETTING = "opinions.daily_fees"


@dataclass(frozen=True, slots=True)
class FeeSender:
    ports: Ports
    settings: SecondOpinions
    pacing: Pacing
    attribution: Attribution  # of the purchase that the opinion is for, or of the caller
    fee_for: str | None = None

    @property
    def wallet(self) -> str | None:
        wallet = self.ports.wallets.get(EVM) or self.ports.wallets.get(SOLANA)
        return wallet.address if wallet else None

    def _fee_sender(self) -> Self:
        """Lets a client be made for one purchase's sender, as it can be for a Guard."""
        return self

    async def send(self, call: ServiceCall, runtime: HttpRuntime) -> ServiceAnswer:
        http = ServiceHttp(call, runtime, self.settings.wait_seconds)
        await self._await_turn(call, runtime)
        reply = _as_challenge(call, await http.fetch())
        if reply.status != 402 or call.max_fee is None:
            await self._keep_away(call, reply, runtime)
            return reply.answer(call.service)
        dialect, challenge = _payable(call, reply)
        _check_max_fee(call, call.max_fee, reply, challenge, self.ports.policy)
        return await self._pay(replace(http, paywall=reply), call.max_fee, dialect, challenge)

    async def _pay(
        self, http: ServiceHttp, max_fee: MaxFee, dialect: Dialect, challenge: Challenge
    ) -> ServiceAnswer:
        """Pays the fee, and returns the service's answer.

        If the outcome is uncertain, the flow runs again, which resends the payment that it signed.
        """
        call, runtime = http.call, http.runtime
        request = describe_request(call.method, call.url, {}, [call.body or b""])
        fees: list[Payment] = []
        ports = self._fee_ports(request, max_fee, fees)
        for left in reversed(range(SENDINGS)):
            flow = Flow(ports, runtime, request, challenge, dialect, self._fee_attribution())
            try:
                attempt, reply = await flow.buy(http)
            except (PaymentRefused, PaymentFailed, ServiceError) as error:
                if not (left and isinstance(error, ServiceError)):
                    raise _unanswered(call, error, fees[-1] if fees else None) from None
            else:
                # Nothing is awaited after a delivery, or a cancelled caller would lose it.
                await attempt.end("delivered" if reply.status < 400 else "failed")
                if reply.status < 500 or not left:
                    break
            await runtime.sleep(RESEND_PAUSE)
        if reply.status >= 400:
            await self._keep_away(call, reply, runtime, _pause_after_fee(max_fee))
        return reply.answer(call.service, attempt.purchase.to_payment())

    def _fee_ports(self, request: RequestFacts, max_fee: MaxFee, fees: list[Payment]) -> Ports:
        def on_payment(fee: Payment) -> Any:
            fees.append(fee)
            return self.ports.on_payment and self.ports.on_payment(fee)

        return replace(
            self.ports,
            policy=fee_policy(self.ports.policy, request, max_fee),
            opinions=None,
            check_only=False,  # Nobody else would pay it.
            approver=None,  # An approver of any small sum would accept a changed payee.
            approval_wait=0,
            on_payment=on_payment,
            retry_window=max(self.ports.retry_window, LEAST_RETRY_WINDOW),
        )

    def _fee_attribution(self) -> Attribution:
        cap = cap_micros(self.settings.daily_fees)
        caps = (fee_budget(cap, _CAP_SETTING, testnet) for testnet in (False, True))
        budgets = (*self.attribution.budgets, *caps)
        return replace(self.attribution, kind="fee", fee_for=self.fee_for, budgets=budgets)

    async def _await_turn(self, call: ServiceCall, runtime: HttpRuntime) -> None:
        patience = max(self.settings.wait_seconds, call.interval)
        take_turn = partial(self.pacing.take_turn, _allowance(call), call.interval, patience)
        wait: float = await runtime.call(take_turn)
        if wait > patience:
            problem = f"it is not to be asked again for {wait:,.0f} s"
            raise ServiceError("rate_limited", call.service, problem)
        if wait:
            await runtime.sleep(wait)

    async def _keep_away(
        self, call: ServiceCall, reply: ServiceResponse, runtime: HttpRuntime, default: float = 0
    ) -> None:
        """Delays the next call by the service's interval, or by its Retry-After if longer.

        `default` is for a 429 that names no delay. The delay runs from the answer, since the
        request may have been slow to arrive.
        """
        seconds = call.interval
        if reply.status == 429:
            asked = reply.headers.get("retry-after", "").strip()
            seconds = max(int(asked) if re.fullmatch(r"[0-9]{1,9}", asked) else default, seconds)
        if seconds:
            await runtime.call(partial(self.pacing.pause, _allowance(call), seconds))


def fee_policy(policy: Policy, request: RequestFacts, max_fee: MaxFee) -> Policy:
    """Returns the policy for a fee: the user's caps, networks and deny lists, plus `max_fee`.

    The user allowed the service by naming it, so the lists of allowed sellers, `approve_above`
    and `require_agent` do not apply.
    """
    own, price = host_policy(policy, request), to_decimal(max_fee.micros)
    pinned = HostPolicy(
        pay_to=max_fee.pay_to,
        max_price=price if own.max_price is None else min(price, own.max_price),
        per_day=own.per_day,
        rebuy=0,  # An opinion is never worth a second fee.
        priced_by_request=True,  # `max_price` bounds the fee, so no rise under it is held.
    )
    networks = policy.networks
    if max_fee.network is not None:
        networks = (max_fee.network,) if networks is None or max_fee.network in networks else ()
    lifted = dict.fromkeys(("allow_hosts", "allow_payees", "approve_above"))
    changed = {"require_agent": False, "networks": networks, "hosts": {"*": pinned}}
    return policy.model_copy(update=lifted | changed)


def _allowance(call: ServiceCall) -> str:
    return f"{call.url.partition('?')[0]} {call.quota}"


def _pause_after_fee(max_fee: MaxFee) -> float:
    """Lasts until the service's next period. Before that, a call would sign a fee for nothing."""
    left = -time.time() % max_fee.period if max_fee.period else 0
    return max(left, LEAST_PAUSE_AFTER_FEE)


def _as_challenge(call: ServiceCall, reply: ServiceResponse) -> ServiceResponse:
    """Turns a 429 that a fee would get past into the 402 that the service did not send."""
    if reply.status == 429 and call.terms_after_429 and (terms := call.terms_after_429(reply.raw)):
        document = {"x402Version": 2, "resource": {"url": call.url}, "accepts": [terms]}
        return replace(reply, status=402, content=dump_json(document).encode(), raw=document)
    return reply


def _payable(call: ServiceCall, reply: ServiceResponse) -> tuple[Dialect, Challenge]:
    answer, raw = reply.answer(call.service), reply.raw
    # 402xAgent answers a missing or placeholder URL with a 402 that could really be paid.
    marked = raw.get("discovery") is True or raw.get("input_error")
    if marked or "input_error" in raw.values() or "x-402-input-error" in reply.headers:
        raise failure(answer, "request_rejected", "its 402 means that the input is bad")
    try:
        found = find_challenge(HTTP_DIALECTS, reply.as_reply())
    except ChallengeError:
        found = None
    if found is None:
        raise failure(answer, "answer_unreadable", "its 402 holds no challenge that can be read")
    return found


def _check_max_fee(
    call: ServiceCall, max_fee: MaxFee, reply: ServiceResponse, challenge: Challenge, policy: Policy
) -> None:
    """Raises ServiceError unless an option keeps to the service's published fee.

    `fee_policy` enforces the same limits, but its refusal would blame the user's settings.
    """
    problem = f"it takes no known token on {network_name(max_fee.network or 'any network')}"
    for option in challenge.options:
        asset = asset_table(policy).find(option.network, option.asset)
        if asset is None or option.amount is None or max_fee.network not in (None, option.network):
            continue
        micros = to_micros(option.amount, asset.decimals)
        if micros > max_fee.micros:
            published = format_dollars(max_fee.micros)
            problem = f"it asks {format_dollars(micros)}, and its published price is {published}"
        elif max_fee.pay_to not in (None, option.payee):
            problem = f"it asks to pay another address than {max_fee.pay_to}"
        else:
            return
    raise ServiceError("fee_changed", call.service, problem, answer=reply.answer(call.service))


def _unanswered(
    call: ServiceCall, error: PaymentRefused | PaymentFailed | ServiceError, fee: Payment | None
) -> ServiceError:
    if isinstance(error, ServiceError):
        return ServiceError(error.code, call.service, error.problem, fee=fee)
    if isinstance(error, PaymentFailed):
        said = error.payment.seller_reason
        problem = f"it answered its fee with a 402: {error.code}" + (f', "{said}"' if said else "")
        return ServiceError("fee_failed", call.service, problem, error.fix, fee=error.payment)
    why, hold = error.findings[0], error.decision.id
    fix = f"To accept its new terms: guard402 approve {hold}" if hold else why.fix
    problem = f"its fee was refused, as {why.message}"
    return ServiceError("fee_refused", call.service, problem, fix, fee=fee)
