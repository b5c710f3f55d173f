import asyncio
import base64
import gzip
import json
import time
from decimal import Decimal

import httpx
import jsonschema
import pytest

from guard402 import GuardError
from guard402.opinions.services import prechecked
from guard402.opinions.services.agent import AgentClient
from guard402.opinions.services.answers import ServiceError
from guard402.opinions.services.quote_diff import QuoteDiffClient
from guard402.opinions.services.readiness import ReadinessClient
from guard402.opinions.services.reconciliation import ReconcileClient
from tests.opinions import standins
from tests.opinions.standins import (
    CHECK,
    LOOKUP,
    READINESS,
    READINESS_TESTNET,
    STATUS,
    TARGET,
    URLS,
    says,
    settings,
)
from tests.shared import shared_file
from tests.shop import PAYEE, SEPOLIA, challenge, encode, option, paywall

services = standins.services

AGENT, DIFF, RECONCILE = URLS["agent"], URLS["diff"], URLS["reconcile"]
WORD, RECEIPT = "0x" + "7" * 64, "sc-0123456789abcdef"
SPOT = {"claimed_price": "0.01", "network": "base", "pay_to": PAYEE}
RECORD = b'\xef\xbb\xbf{ "run": "r",\r\n "items": [{}] }'
PAIR = [{"payment_required_header": encode(challenge(option(n)))} for n in (1, 2)]
REFERENCE = {"transaction": WORD, "payer": PAYEE, "nonce": WORD, "valid_before": 1}

# name: client, method, arguments, URL, and a good answer
CALLS = {
    "check": (AgentClient, "spot_check", [TARGET], SPOT, CHECK, says()),
    "dry": (AgentClient, "spot_check", [TARGET], {"dry_run": True}, CHECK, says()),
    "status": (AgentClient, "payment_status", [], REFERENCE, STATUS, {"status": "landed"}),
    "lookup": (
        *(AgentClient, "lookup", ["web search"], {"max_price": "$1", "limit": 3, "receipts": 2}),
        *(LOOKUP, {"results": []}),
    ),
    "tasks": (AgentClient, "tasks", [], {}, f"{AGENT}/v1/tasks", {"tasks": {}}),
    "receipt": (
        *(AgentClient, "receipt", [RECEIPT], {}),
        *(f"{AGENT}/v1/receipts/{RECEIPT}", {"id": RECEIPT}),
    ),
    "by-url": (AgentClient, "receipts_for", [TARGET], {}, f"{AGENT}/v1/receipts/by-url", {"a": 1}),
    "band": (AgentClient, "reputation", ["shop.alt"], {}, f"{AGENT}/reputation/shop.alt", {"a": 1}),
    "keys": (AgentClient, "keys", [], {}, f"{AGENT}/.well-known/402xagent-keys.json", {"keys": []}),
    "readiness": (ReadinessClient, "preflight", [TARGET], {}, READINESS, {"verdict": "PASS"}),
    "info": (ReadinessClient, "service_info", [], {}, f"{READINESS}/service-info", {"a": 1}),
    "diff-criteria": (QuoteDiffClient, "criteria", [], {}, f"{DIFF}/criteria", {"a": 1}),
    "diff-precheck": (QuoteDiffClient, "precheck", PAIR, {}, f"{DIFF}/precheck", {"a": 1}),
    "diff": (QuoteDiffClient, "diff", PAIR, {}, f"{DIFF}/diff", {"a": 1}),
    "run-criteria": (ReconcileClient, "criteria", [], {}, f"{RECONCILE}/criteria", {"a": 1}),
    "run-precheck": (ReconcileClient, "precheck", [RECORD], {}, f"{RECONCILE}/precheck", {"a": 1}),
    "reconcile": (ReconcileClient, "reconcile", [RECORD], {}, f"{RECONCILE}/reconcile", {"a": 1}),
}
FEES = {"check": 20_000, "status": 20_000, "lookup": 20_000}
FEES |= {"readiness": 5_000, "diff": 10_000, "reconcile": 50_000}
ERRORS = {400: "request_rejected", 404: "not_found", 413: "request_rejected"}
ERRORS |= {429: "rate_limited", 500: "service_down", 503: "service_down"}


@pytest.fixture
def guard(make_guard, services):
    services.diff(), services.reconcile()
    return make_guard(opinions=settings())


def call(guard, name, face="sync"):
    client, method, arguments, keywords, *_ = CALLS[name]
    if face == "sync":
        return getattr(client(guard), method)(*arguments, **keywords)
    return asyncio.run(getattr(client(guard), f"a{method}")(*arguments, **keywords))


def sell(services, name):
    *_, url, document = CALLS[name]
    return services.paid(url, document, FEES.get(name, 1), standins.AGENT_PAYEE)


def failure(ask, *arguments, **keywords):
    with pytest.raises(ServiceError) as raised:
        ask(*arguments, **keywords)
    return raised.value


@pytest.mark.parametrize("face", ["sync", "async"])
@pytest.mark.parametrize("name", CALLS)
def test_a_free_answer_keeps_unknown_fields(guard, services, name, face):
    *_, url, document = CALLS[name]
    services.free(url, document | {"new": [1]})
    answer = call(guard, name, face)
    assert (answer.raw, answer.fee, guard.payments()) == (document | {"new": [1]}, None, [])


@pytest.mark.parametrize("face", ["sync", "async"])
@pytest.mark.parametrize("name", FEES)
def test_a_402_is_paid_at_the_published_price(guard, services, name, face):
    route = sell(services, name)
    answer = call(guard, name, face)
    assert [int(signed["value"]) for signed in route.authorizations] == [FEES[name]]
    assert guard.payments() == [answer.fee]
    assert (answer.fee.kind, answer.fee.state, answer.fee.delivered) == ("fee", "settled", True)


@pytest.mark.parametrize("name", sorted(CALLS.keys() - FEES.keys()))
def test_a_402_for_a_free_call_is_never_paid(guard, services, name):
    route = sell(services, name)
    assert (failure(call, guard, name).code, route.headers) == ("out_of_quota", [])


@pytest.mark.parametrize("name", CALLS)
def test_each_error_status_is_named_and_keeps_the_services_code(guard, services, name):
    for status, code in ERRORS.items():
        services.free(CALLS[name][4], {"code": "novel_code"}, status)
        error = failure(call, guard, name)
        assert (error.code, error.answer.status, error.fee) == (code, status, None)
        assert "novel_code" in error.message


@pytest.mark.parametrize("status", ERRORS)
def test_an_error_after_paying_names_the_one_fee(guard, services, status):
    route = sell(services, "readiness")
    route.answers += [httpx.Response(status), httpx.Response(status)]
    error = failure(call, guard, "readiness")
    assert (error.code, [error.fee]) == (ERRORS[status], guard.payments())
    assert route.headers == route.headers[:1] * (2 if status >= 500 else 1)


@pytest.mark.parametrize(
    "response",
    [
        {"text": "usage: ?task="},
        {"json": ["pay"]},
        {"content": b"[" * 100_000},
        {"content": gzip.compress(b" " * 5_000_000), "headers": {"content-encoding": "gzip"}},
        {"status_code": 302, "headers": {"location": "https://elsewhere.test/"}},
    ],
)
def test_an_unreadable_answer_is_an_error(guard, services, response):
    services.route(CHECK).respond(**response)
    assert failure(call, guard, "check").code == "answer_unreadable"


@pytest.mark.parametrize(
    "marks",
    [
        {"json": {"discovery": True}},
        {"json": {"input_error": "placeholder_url"}},
        {"json": {"error": "input_error"}},
        {"headers": {"x-402-input-error": "1"}},
    ],
)
def test_a_402_that_means_bad_input_is_not_paid(guard, services, marks):
    route = sell(services, "check")
    response = paywall(challenge(*route.options), json=marks.get("json"))
    response.headers.update(marks.get("headers", {}))
    route.ask = lambda request: response
    assert (failure(call, guard, "check").code, route.headers) == ("request_rejected", [])


def test_a_blocked_address_is_a_skip_with_status_400(guard, services):
    services.free(CHECK, says("skip", reason="ssrf_blocked"), 400)
    check = call(guard, "check")
    assert (check.verdict, check.reason) == ("skip", "ssrf_blocked")


def test_our_requests_fit_the_openapi_document(guard, services):
    paths = json.loads(shared_file("seeds/002_deb2ac55376df3d7.txt").read_bytes())["paths"]
    templates = {"receipt": "/v1/receipts/{id}", "band": "/reputation/{host}"}
    for name in [name for name in CALLS if CALLS[name][0] is AgentClient]:
        services.free(*CALLS[name][4:])
        call(guard, name)
        request = services.requests[-1]
        operation = paths[templates.get(name, request.url.path)][request.method.lower()]
        declared = [p for p in operation.get("parameters", ()) if p["in"] == "query"]
        schemas = {parameter["name"]: parameter["schema"] for parameter in declared}
        assert {p["name"] for p in declared if p.get("required")} <= set(request.url.params)
        for key, text in request.url.params.items():
            is_text = schemas[key]["type"] == "string"
            jsonschema.validate(text if is_text else json.loads(text), schemas[key])
        if request.content:
            schema = operation["requestBody"]["content"][request.headers["content-type"]]["schema"]
            closed = schema | {"additionalProperties": False}
            jsonschema.validate(json.loads(request.content), closed)
    assert len(services.requests) == 9


def test_the_published_examples_are_read(guard, services):
    paths = json.loads(shared_file("seeds/002_deb2ac55376df3d7.txt").read_bytes())["paths"]

    def content(url, method):
        return paths[httpx.URL(url).path][method]["responses"]["200"]["content"]["application/json"]

    for example in content(CHECK, "get")["examples"].values():
        services.free(CHECK, example["value"])
        check = call(guard, "check")
        assert (check.verdict, check.reason, check.receipt_id) == ("pay", "price_ok", RECEIPT)
    services.free(STATUS, content(STATUS, "post")["example"])
    status = call(guard, "status")
    assert (status.verdict, status.safe_to_resign) == ("not_landed", True)


@pytest.mark.parametrize(
    "ask",
    [
        lambda agent: agent.payment_status(),
        lambda agent: agent.payment_status(nonce=WORD),
        lambda agent: agent.payment_status(transaction=encode({"payload": {}})),
        lambda agent: agent.lookup(" "),
        lambda agent: agent.lookup("search", limit=21),
        lambda agent: agent.spot_check(""),
        lambda agent: agent.receipt("../products/overnight-cos-pack"),
        lambda agent: agent.reputation("shop.alt/x?key=1"),
    ],
)
def test_bad_input_is_refused_before_any_request(guard, services, ask):
    with pytest.raises(ValueError):
        ask(AgentClient(guard))
    assert services.requests == []


def test_the_readiness_request_is_as_its_contract_says(guard, services):
    route = services.paid(READINESS_TESTNET, {"verdict": "PASS"}, 5_000, **SEPOLIA)
    answer = ReadinessClient(guard).preflight(
        f"{TARGET}?q=a+b&n=%C3%A9", price="0.01", pay_to=PAYEE, testnet=True, send_query=True
    )
    assert route.posted == {
        "endpoint": "https://shop.alt",
        "method": "GET",
        "path": "/data",
        "query": [{"name": "q", "value": "a b"}, {"name": "n", "value": "é"}],
        "bodyShape": {"type": "none"},
        "expected": {"displayPrice": "0.01", "payTo": PAYEE},
    }
    assert (answer.verdict, answer.fee.testnet) == ("PASS", True)


def test_the_testnet_lane_is_never_paid_in_real_money(guard, services):
    route = services.paid(READINESS_TESTNET, {}, 5_000)
    error = failure(ReadinessClient(guard).preflight, TARGET, testnet=True)
    assert (error.code, route.headers) == ("fee_changed", [])


@pytest.mark.parametrize(
    ("url", "method"),
    [
        (TARGET, "POST"),
        ("http://shop.alt/data", "GET"),
        ("https://shop.alt:8443/data", "GET"),
        ("https://localhost/data", "GET"),
        ("https://user:secret@shop.alt/data", "GET"),
        ("https://shop.alt/a/../b", "GET"),
        ("https://shop.alt/" + "a" * 1024, "GET"),
        (f"{TARGET}?a=1&a=2", "GET"),
        (f"{TARGET}?flag", "GET"),
        (f"{TARGET}?a={'v' * 129}", "GET"),
        (f"{TARGET}?" + "&".join(f"k{n}=1" for n in range(17)), "GET"),
    ],
    ids=lambda value: value[:40],
)
def test_a_target_outside_the_readiness_bounds_is_not_sent(guard, services, url, method):
    error = failure(ReadinessClient(guard).preflight, url, method=method, send_query=True)
    assert (error.code, services.requests) == ("passed_over", [])


def test_the_diff_is_sent_only_what_it_grades(guard, services):
    route, url = services.diff(), f"{TARGET}?key=secret"
    document = challenge(option(resource=url), url=url, echo="secret", extensions={"e": "secret"})
    side = {"body": document, "payment_required_header": encode(document), "url": url}
    answer = QuoteDiffClient(guard).diff(side, side)
    sent = challenge(option(resource=TARGET), url=TARGET)
    assert route.posted["first"]["body"] == sent
    assert json.loads(base64.b64decode(route.posted["second"]["payment_required_header"])) == sent
    assert [r.url.path for r in services.requests] == ["/criteria", "/precheck", "/diff", "/diff"]
    assert answer.counts == {"changed": 1, "same": 7, "presence_only": 0, "unparseable": 0}


@pytest.mark.parametrize("name", ["diff", "reconcile"])
@pytest.mark.parametrize(
    ("path", "document", "code"),
    [
        ("precheck", {"assessable": False, "step_count": 1}, "not_assessable"),
        ("precheck", {"hello": "world"}, "not_assessable"),
        ("criteria", {"criteria_id": "other/v2"}, "criteria_changed"),
    ],
)
def test_no_fee_follows_a_doubtful_first_step(guard, services, name, path, document, code):
    services.free(f"{URLS[name]}/{path}", document)
    assert (failure(call, guard, name).code, guard.payments()) == (code, [])


@pytest.mark.parametrize(("steps", "fee"), [(1, "0.05"), (1000, "0.05"), (1001, "0.10")])
def test_a_record_pays_by_the_started_block(guard, services, steps, fee):
    micros, record = int(Decimal(fee) * 10**6), {"steps": [{}] * steps}
    services.reconcile(micros=micros + 1, step_count=steps)
    assert failure(ReconcileClient(guard).reconcile, record).code == "fee_changed"
    services.reconcile(micros=micros, step_count=steps)
    assert ReconcileClient(guard).reconcile(record).fee.usd == Decimal(fee)


@pytest.mark.parametrize("quote", [{"step_count": 1001}, {"price_usdc_units": 50_001}])
def test_a_quote_above_the_fee_rule_ends_the_call(guard, services, quote):
    route = services.reconcile(**quote)
    assert (failure(call, guard, "reconcile").code, route.requests) == ("fee_changed", [])


def test_a_record_is_posted_byte_for_byte(guard, services):
    route = services.reconcile("DOES NOT HOLD")
    assert call(guard, "reconcile").verdict == "DOES NOT HOLD"
    assert route.requests[-1].content == RECORD


def test_an_unpublished_host_must_be_given(make_guard):
    with pytest.raises(GuardError, match=r"opinions\.quote_diff"):
        QuoteDiffClient(make_guard())


def test_the_precheck_interval_holds_across_guards(make_guard, guard, services, monkeypatch):
    monkeypatch.setattr(prechecked, "PRECHECK_INTERVAL", 5)
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    call(guard, "diff-precheck")
    assert waits == []
    call(make_guard(opinions=settings()), "diff-precheck")
    assert waits == [pytest.approx(4, abs=1)]


def test_retry_after_is_heeded_and_leaves_dry_runs_open(make_guard, guard, services):
    services.free(CHECK, {}, 429, headers={"retry-after": "3600"})
    codes = [failure(call, g, "check").code for g in (guard, make_guard(opinions=settings()))]
    assert (codes, len(services.requests)) == (["rate_limited"] * 2, 1)
    services.free(CHECK, says())
    assert call(guard, "dry").verdict == "pay"
