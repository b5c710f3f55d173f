"""What the four services answer, through their clients and fees, to an opinion.

A case lists the replies in turn, and the last one repeats.
"""

import functools
import secrets
import tempfile
from typing import Any
from unittest import mock

import httpx

from fuzz.cases import as_bytes, as_header, as_output
from guard402 import EvmSigner, Guard, Policy
from guard402.dialects.challenge import from_documents
from guard402.io.body import Body
from guard402.opinions import fees, verdicts
from guard402.opinions.receipts import verify_receipt
from guard402.opinions.services import agent
from guard402.opinions.services.agent import AgentClient
from guard402.opinions.services.http import ServiceHttp
from guard402.opinions.services.pacing import Pacing
from guard402.opinions.services.quote_diff import QuoteDiffClient
from guard402.opinions.services.readiness import ReadinessClient
from guard402.opinions.services.reconciliation import ReconcileClient
from guard402.opinions.settings import SecondOpinions
from guard402.reports.signing import ReportKey
from guard402.sellers.approved_terms import terms_sha256
from tests import shop

SOURCES = ("opinions/services/*.py", "opinions/fees.py", "reports/signing.py")

_SERVICE = "https://service.test"  # Nothing is sent: `run` stands in for the exchange.
_CHALLENGE = from_documents(shop.challenge(), None)
_OPTION = _CHALLENGE.options[0]
_NOW, _TIME, _RECEIPT_ID = 1.8e9, "2027-01-15T08:00:00Z", "sc-0123456789abcdef"
_COUNTS = {"changed": 1, "same": 7, "presence_only": 0, "unparseable": 0}
_LINE = f"QUOTE PAIR DIFF — changed: 1 · same: 7 · presence-only: 0 · unparseable: 0 — {_TIME}"


def seeds() -> list[dict[str, Any]]:
    check = {"verdict": "pay", "reason": "price_ok", "payment_terms_sha256": terms_sha256(_OPTION)}
    check |= {"receipt_id": "a", "payment": {"deadline": _TIME}, "probe": {"probed_at": _TIME}}
    finding = {"status": "FAIL", "code": "payee", "optionIndex": 0}
    key, quote = ReportKey(bytes(32)), {"step_count": 1, "price_usdc_units": 50_000}
    bodies = {
        "check": [check],
        "status": [{"status": "not_landed", "reason": "expired", "safe_to_resign": True}],
        "lookup": [{"results": [{"id": "a"}], "facts_only": [{"id": "b"}]}],
        "receipt": [key.sign({"id": _RECEIPT_ID, "score": 0.5}), {"keys": [key.jwk]}],
        "readiness": [{"verdict": "FAIL", "findings": [finding]}],
        "diff": [{"criteria_id": QuoteDiffClient.CRITERIA}, {"assessable": True}, {"line": _LINE}],
        "reconcile": [
            {"criteria_id": ReconcileClient.CRITERIA},
            {"assessable": True, "quote": quote},
            {"reconciliation": {"result": "HOLDS EXACTLY"}},
        ],
    }
    replies = {ask: [{"status": 200, "body": body} for body in bodies[ask]] for ask in bodies}
    fee = {"status": 402, "header": shop.challenge(shop.option(20_000, payTo=agent.PAYEE))}
    paid = {"status": 200, "body": check, "receipt": {"success": True, "transaction": "0x7"}}
    limited = {"status": 429, "retry-after": "60", "body": {"error": "slow down"}}
    return [{"ask": ask, "replies": replies[ask]} for ask in replies] + [
        {"ask": "check", "replies": [fee, paid]},
        {"ask": "check", "replies": [limited]},
    ]


def run(case: dict[str, Any]) -> str:
    listed = case.get("replies")
    replies = [r for r in listed if isinstance(r, dict)] if isinstance(listed, list) else []

    async def exchange(line: ServiceHttp, payment: dict[str, str]) -> tuple[httpx.Response, Body]:
        reply = replies.pop(0) if len(replies) > 1 else next(iter(replies), {})
        return _response(reply), Body(as_bytes(reply.get("body")))

    with (
        mock.patch.object(ServiceHttp, "_exchange", exchange),
        mock.patch.object(fees, "RESEND_PAUSE", 0),
        mock.patch.object(Pacing, "take_turn", lambda *_: 0),
        mock.patch.object(Pacing, "_set", lambda *_: None),
        mock.patch(
            "guard402.opinions.services.client.ServiceClient._is_local", True
        ),  # so no name is looked up
    ):
        return _ask(str(case.get("ask")))


def _response(reply: dict[str, Any]) -> httpx.Response:
    names = {"header": "PAYMENT-REQUIRED", "receipt": "PAYMENT-RESPONSE", "retry-after": None}
    headers = {names[k] or k: as_header(reply[k]).encode("latin-1") for k in names if k in reply}
    status = reply.get("status")
    return httpx.Response(status if status in range(200, 1000) else 500, headers=headers)


def _ask(ask: str) -> str:
    guard, _ = _guard()
    # A URL of its own, so that no earlier case has left this one a fee to resend.
    url = f"{_SERVICE}/{secrets.token_hex(8)}"
    capture, client = _CHALLENGE.to_capture(), AgentClient(guard, url)
    answer: Any
    match ask:
        case "receipt":
            answer = verify_receipt(guard, _RECEIPT_ID)
            reached = answer.reason
        case "status":
            answer = client.payment_status(transaction="0x" + "7" * 64)
            reached = f"safe to sign again: {answer.safe_to_resign}"
        case "lookup":
            answer = client.lookup("search")
            reached = "found" if answer.results + answer.facts_only else "none found"
        case "readiness":
            answer = ReadinessClient(guard, url).preflight(shop.URL)
            reached = verdicts.of_readiness(answer, _CHALLENGE, _OPTION, _NOW).stance
        case "diff":
            answer = QuoteDiffClient(guard, url).diff(capture, capture)
            reached = verdicts.of_diff(answer, _COUNTS, _NOW).stance
        case "reconcile":
            answer = ReconcileClient(guard, url).reconcile({"steps": [{}]})
            reached = answer.verdict or "no result"
        case _:
            answer = client.spot_check(shop.URL)
            reached = verdicts.of_check(answer, _OPTION, _NOW).stance
            reached += " for a fee" if answer.fee else ""
    as_output(answer)
    return str(reached)


@functools.cache
def _guard() -> tuple[Guard, tempfile.TemporaryDirectory[str]]:
    folder, signers = tempfile.TemporaryDirectory(), [EvmSigner.from_key(secrets.token_hex(32))]
    opinions = SecondOpinions(agent={"url": _SERVICE}, daily_fees=1_000_000)
    store = f"{folder.name}/ledger"
    return Guard(signers, Policy(per_day=None), store=store, opinions=opinions), folder
