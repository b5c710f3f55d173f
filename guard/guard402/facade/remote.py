"""Compares a hosted service's answer with ours, for the commands' --remote flag."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from guard402.chain.status import PaymentStatus, question_behind
from guard402.facade.guard import Guard
from guard402.io.input_files import File, read_document
from guard402.model.json_form import as_json, json_fields
from guard402.model.networks import BASE
from guard402.opinions.questions import check_repeatable
from guard402.opinions.services.agent import AgentClient
from guard402.opinions.services.answers import ServiceAnswer, ServiceError, first_named, passed_over
from guard402.opinions.services.quote_diff import QuoteDiffClient
from guard402.opinions.services.readiness import ReadinessClient
from guard402.opinions.services.reconciliation import RESULTS, ReconcileClient
from guard402.policy.drift.diff import QuoteDiff
from guard402.policy.settings import asset_table
from guard402.purchase.payment import Payment
from guard402.schemes.evm.eip3009 import Eip3009
from guard402.sellers.check import CheckResult
from guard402.sellers.preflight import PreflightResult
from guard402.sellers.preflight_request import read_preflight_input
from guard402.sellers.prober import Target


@dataclass(frozen=True, slots=True)
class Remote:
    """Our verdict and a service's verdict on the same subject.

    `agrees` is None when either side is undecided, or the service gave no answer.
    """

    service: str
    ours: str
    theirs: str | None = None
    agrees: bool | None = None
    reason: str = ""
    answer: ServiceAnswer | None = None
    error: ServiceError | None = None

    @property
    def fee(self) -> Payment | None:
        source = self.error or self.answer
        return source.fee if source else None

    def to_json(self) -> dict[str, Any]:
        answer = self.answer.raw if self.answer else None
        return json_fields(self) | {"answer": answer, "fee": as_json(self.fee)}


def beside_preflight(
    guard: Guard,
    result: PreflightResult,
    subject: str | Mapping[str, Any],
    expected: Mapping[str, Any],
    send_query: bool,
) -> Remote:
    """Asks the readiness service about `subject`, the URL or document that gave `result`."""
    client, assets = ReadinessClient(guard), asset_table(guard.policy)

    def ask() -> Remote:
        terms: dict[str, Any] = dict(expected)
        if not isinstance(subject, str):
            if "endpoint" not in subject:
                raise passed_over(client.NAME, "it looks at a live endpoint, not a saved answer")
            terms = read_preflight_input(subject)[1].to_json() | terms
        known = [a for o in result.options if (a := assets.find(o.network, o.asset))]
        # We accept a token's symbol, but the service accepts only its address.
        named = (a.address for a in known if a.symbol.lower() == terms.get("asset", "").lower())
        terms["asset"] = next(named, terms.get("asset"))
        answer = client.preflight(
            subject if isinstance(subject, str) else result.url or "",
            method=result.method or "GET",
            testnet=bool(known) and all(asset.testnet for asset in known),
            send_query=_discloses(guard, send_query),
            **terms,
        )
        return _compared(answer, result.verdict, answer.verdict, answer.reason, ("PASS", "FAIL"))

    return _or_error(ask, result.verdict)


def beside_check(guard: Guard, result: CheckResult, target: Target, send_query: bool) -> Remote:
    """Asks 402xAgent to check the target that gave `result`."""
    client, terms, expected = AgentClient(guard), result.payment, result.expected

    def ask() -> Remote:
        check_repeatable(client.NAME, target.describe())
        check = client.spot_check(
            target.url,
            method=target.method,
            # The service compares a price with the first option, even if we would pay another.
            claimed_price=None if terms and terms.option else expected.price,
            network=terms.network if terms else expected.network,
            pay_to=terms.pay_to if terms else expected.pay_to,
            send_query=_discloses(guard, send_query),
        )
        remote = _compared(check, result.verdict, check.verdict, check.reason, ("pay", "skip"))
        if remote.agrees and terms and check.payment_terms_sha256 != terms.sha256:
            return replace(remote, agrees=False, reason="for other terms than ours")
        return remote

    return _or_error(ask, result.verdict)


def beside_status(guard: Guard, status: PaymentStatus) -> Remote:
    """Asks 402xAgent what became of the payment that `status` describes."""
    client, question = AgentClient(guard), question_behind(status)

    def ask() -> Remote:
        tokens = (asset_table(guard.policy).find(BASE, address) for address in question.assets)
        if question.network != BASE or not any(t and t.symbol == "USDC" for t in tokens):
            raise passed_over(client.NAME, "it follows only USDC on base")
        if question.scheme not in (None, Eip3009.id):  # It would call any other nonce unused.
            raise passed_over(client.NAME, "it follows only EIP-3009 payments")
        answer = client.payment_status(
            # With a nonce, send only a hash that the chain has shown. The seller's may be false.
            transaction=status.transaction if question.nonce else question.transaction,
            payer=question.payer,
            nonce=question.nonce,
            valid_before=question.valid_before,
        )
        final = ("landed", "not_landed", "canceled")
        return _compared(answer, status.status, answer.verdict, answer.reason, final)

    return _or_error(ask, status.status)


def beside_diff(guard: Guard, pair: Mapping[str, Any], result: QuoteDiff | None) -> Remote:
    """Asks the quote-diff service about `pair`. If `result` is None, runs only its pre-check."""
    client, sides = QuoteDiffClient(guard), (pair["first"], pair["second"])
    if result is None:
        return _beside_precheck(lambda: client.precheck(*sides))

    def ask() -> Remote:
        answer = client.diff(*sides)
        agrees = None if answer.counts is None else answer.counts == result.counts
        theirs = answer.verdict or None
        return Remote(answer.service, result.verdict_line, theirs, agrees, answer=answer)

    return _or_error(ask, result.verdict_line)


def beside_reconcile(
    guard: Guard, record: File | Mapping[str, Any], ours: str, *, precheck: bool
) -> Remote:
    """Asks the reconciliation service about `record`, for which our result is `ours`."""
    client = ReconcileClient(guard)
    posted = record if isinstance(record, Mapping) else read_document(record)
    if precheck:
        return _beside_precheck(lambda: client.precheck(posted), ours)

    def ask() -> Remote:
        answer = client.reconcile(posted)
        return _compared(answer, ours, answer.verdict, "", RESULTS)

    return _or_error(ask, ours)


def _beside_precheck(precheck: Callable[[], ServiceAnswer], ours: str = "assessable") -> Remote:
    def ask() -> Remote:
        answer, words = precheck(), {True: "assessable", False: "not assessable"}
        theirs = words.get(first_named(answer.raw, ("assessable",), bool), "")
        return _compared(answer, ours, theirs, "", tuple(words.values()))

    return _or_error(ask, ours)


def _compared(
    answer: ServiceAnswer, ours: str, theirs: str, reason: str, decided: tuple[str, ...]
) -> Remote:
    agrees = ours == theirs if ours in decided and theirs in decided else None
    return Remote(answer.service, ours, theirs or None, agrees, reason, answer)


def _or_error(ask: Callable[[], Remote], ours: str) -> Remote:
    """Turns a service's failure into a result, so that our own verdict is still reported."""
    try:
        return ask()
    except ServiceError as error:
        return Remote(error.service, ours, error=error)


def _discloses(guard: Guard, send_query: bool) -> bool:
    return send_query or guard._fee_sender().settings.send_query
