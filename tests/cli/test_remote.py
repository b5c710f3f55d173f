"""--remote, lookup and verify, with one loopback server as seller and as every service."""

import asyncio
import json
from urllib.parse import parse_qs, urlsplit

import pytest

from guard402 import Guard
from guard402.opinions.services import prechecked
from guard402.reports.signing import ReportKey
from guard402.serving.tools import AgentTools
from tests import stalls
from tests.opinions.standins import AGENT_PAYEE, LINE, says, terms_hash
from tests.records import record
from tests.shared import shared_file
from tests.shop import PAYEE, USDC, challenge, encode, option, receipt

stall = stalls.stall

OWN = "--allow-private"
CHECK = "/v1/products/endpoint-spot-check"
STATUS = "/v1/products/payment-status"
READINESS = "/agent-services-mainnet/x402-readiness-preflight"
WORD, RECEIPT = "0x" + "7" * 64, "sc-0123456789abcdef"
STEP = {"id": "draft", "task_key": "write", "amount": "0.25", "currency": "USD"}


@pytest.fixture(autouse=True)
def config(home, stall, monkeypatch):
    names = ("agent", "readiness", "quote_diff", "reconcile")
    home.mkdir(exist_ok=True)
    tables = (f'[opinions.{name}]\nurl = "{stall.url}"\n' for name in names)
    (home / "config.toml").write_text("".join(tables))
    monkeypatch.setenv("GUARD402_EVM_KEY", "11" * 32)
    monkeypatch.setattr(prechecked, "PRECHECK_INTERVAL", 0)


def charge(stall, path, micros, document):
    asked = challenge(option(micros, payTo=AGENT_PAYEE), url=stall.url + path)

    def route(request):
        if "payment-signature" in request.headers:
            return 200, receipt(), document
        return 402, {"PAYMENT-REQUIRED": encode(asked)}, b"{}"

    stall.routes[path] = route


def sent_to(stall, path):
    return [request for request in stall.requests if urlsplit(request.path).path == path]


def saved(folder, name, document):
    (folder / name).write_text(json.dumps(document))
    return folder / name


@pytest.mark.parametrize(
    ("answer", "code", "mark"),
    [
        (says(), 0, "agrees"),
        (says("skip"), 1, "DISAGREES"),
        (says(payment_terms_sha256=terms_hash(1)), 1, "DISAGREES"),
        (says("recheck", reason="\x1b[2J\nagrees"), 3, "settles nothing"),
    ],
)
def test_check_shows_the_service_beside_us(cli, stall, answer, code, mark):
    charge(stall, CHECK, 20_000, answer)
    outcome = cli("check", f"{stall.url}/data", OWN, "--remote")
    assert (outcome.code, "\x1b" in outcome.out) == (code, False)
    heading, ours, theirs, fee = outcome.out.splitlines()[-4:]
    assert (heading, ours) == (f"Second opinion: 402xAgent {mark}", "  ours    pay")
    assert answer["verdict"] in theirs and "$0.02 (pay_" in fee


def test_a_service_does_not_overrule_our_skip(cli, stall):
    stall.answer(CHECK, 200, says())
    outcome = cli("check", f"{stall.url}/data", OWN, "--remote", "--claimed-price=0.001", "--json")
    remote = outcome.json["remote"]
    assert (outcome.code, outcome.json["verdict"]) == (1, "skip")
    assert (remote["theirs"], remote["agrees"], remote["fee"]) == ("pay", False, None)


def test_a_query_goes_out_only_with_the_flag(cli, stall):
    stall.answer(CHECK, 200, says())
    arguments = "check", f"{stall.url}/data?key=secret", OWN, "--remote"
    outcome = cli(*arguments)
    assert (outcome.code, "--send-query" in outcome.out, sent_to(stall, CHECK)) == (3, True, [])
    assert cli(*arguments, "--send-query").code == 0


def test_preflight_passes_on_what_is_expected(cli, stall, tmp_path):
    charge(stall, READINESS, 5_000, {"verdict": "FAIL", "findings": [{"code": "DOMAIN"}]})
    asked = {"endpoint": stall.url, "method": "GET", "path": "/data", "bodyShape": {"type": "none"}}
    file = saved(tmp_path, "request.json", asked | {"expected": {"payTo": PAYEE}})
    outcome = cli("preflight", file, OWN, "--asset", "usdc", "--remote", "--json")
    remote = outcome.json["remote"]
    assert (outcome.code, remote["agrees"], remote["fee"]["usd"]) == (1, False, "0.005")
    expected = {"expected": {"asset": USDC, "payTo": PAYEE}}
    assert json.loads(sent_to(stall, READINESS)[-1].body) == asked | expected


def test_a_saved_answer_is_not_put_to_the_readiness_service(cli, stall, tmp_path):
    outcome = cli("preflight", saved(tmp_path, "a.json", challenge()), "--remote", "--json")
    assert (outcome.json["remote"]["error"]["code"], stall.requests) == ("passed_over", [])


def test_status_sends_the_nonce_and_never_the_signature(cli, stall):
    charge(stall, STATUS, 20_000, {"status": "landed", "reason": "settled_onchain"})
    signed = {"from": PAYEE, "to": PAYEE, "value": "1", "nonce": WORD, "validBefore": "99"}
    header = encode({"accepted": option(), "payload": {"authorization": signed, "signature": "0x"}})
    outcome = cli("status", header, "--remote")
    assert (outcome.code, "landed (settled_onchain)" in outcome.out) == (3, True)
    assert json.loads(sent_to(stall, STATUS)[-1].body) == {
        "from": PAYEE,
        "nonce": WORD,
        "valid_before": "99",
        "network": "eip155:8453",
    }


def test_status_passes_over_another_network(cli, stall):
    remote = cli("status", WORD, "--network", "polygon", "--remote", "--json").json["remote"]
    assert (remote["error"]["code"], stall.requests) == ("passed_over", [])
    assert cli("status", "--remote").code == 2


@pytest.mark.parametrize(("changed", "agrees"), [(1, True), (0, False)])
def test_diff_compares_the_counts(cli, stall, tmp_path, changed, agrees):
    stall.answer("/criteria", 200, {"criteria_id": "payability/v1"})
    stall.answer("/precheck", 200, {"assessable": True})
    charge(stall, "/diff", 10_000, {"verdict_line": LINE.format(changed, 8 - changed)})
    files = [saved(tmp_path, f"{n}.json", challenge(option(n))) for n in (1, 2)]
    assert (cli("diff", *files, "--remote", "--precheck").code, sent_to(stall, "/diff")) == (0, [])
    outcome = cli("diff", *files, "--remote", "--json")
    remote = outcome.json["remote"]
    assert (outcome.code, remote["agrees"], remote["fee"]["usd"]) == (1, agrees, "0.01")


@pytest.mark.parametrize(
    ("document", "theirs", "code"),
    [
        (record(STEP, declared_total={"USD": "0.25"}), "HOLDS EXACTLY", 0),
        (record(STEP, declared_total={"USD": "0.25"}), "DOES NOT HOLD", 1),
        ({"their_own_schema": [{}]}, "HOLDS EXACTLY", 3),
    ],
)
def test_reconcile_posts_the_file_as_it_is(cli, stall, tmp_path, document, theirs, code):
    stall.answer("/criteria", 200, {"criteria_id": "subset-s-reconciliation/v1"})
    stall.answer("/precheck", 200, {"step_count": 1})
    charge(stall, "/reconcile", 50_000, {"factors": {"F6": {"result": theirs}}})
    file = saved(tmp_path, "record.json", document)
    outcome = cli("reconcile", file, "--remote")
    assert (outcome.code, f"theirs  {theirs}\n  fee     $0.05" in outcome.out) == (code, True)
    assert sent_to(stall, "/reconcile")[-1].body == file.read_bytes()


def test_lookup_lists_services_and_its_fee(cli, stall):
    row = {"id": "find\x1b", "price_usd": 0.005, "endpoint": "https://find.test/q"}
    charge(stall, "/v1/lookup", 20_000, {"results": [row]})
    assert cli("lookup", "web-search", "--free-only").code == 3
    outcome = cli("lookup", "web-search", "--max-price", "0.01")
    assert outcome.out.splitlines()[1].split() == ["find\\x1b", "0.005", *"---", row["endpoint"]]
    assert (outcome.code, "Fee: $0.02" in outcome.out) == (0, True)
    query = parse_qs(urlsplit(stall.requests[-1].path).query)
    assert query == {"task": ["web-search"], "max_price": ["0.01"]}


def test_a_lookup_that_is_paid_for_and_unreadable_exits_4(cli, stall):
    charge(stall, "/v1/lookup", 20_000, b"usage")
    outcome = cli("lookup", "search", "--json")
    assert (outcome.code, outcome.json["error"]["fee"]["usd"]) == (4, "0.02")


def test_a_silent_service_leaves_our_answer_standing(cli, stall, home):
    config = home / "config.toml"
    config.write_text("[opinions]\nwait_seconds = 0.05\n" + config.read_text())
    stall.routes[CHECK] = lambda request: request.rfile.read(1) or None  # until we hang up
    outcome = cli("check", f"{stall.url}/data", OWN, "--remote", "--json")
    assert (outcome.code, outcome.json["verdict"]) == (3, "pay")
    assert outcome.json["remote"]["error"]["code"] == "service_slow"


def test_a_free_lookup_needs_no_key(cli, stall, monkeypatch):
    monkeypatch.delenv("GUARD402_EVM_KEY")
    stall.answer("/v1/lookup", 200, {"results": []})
    stall.answer("/v1/tasks", 200, {"tasks": {"weather": ["a"]}})
    assert (cli("lookup", "nothing").code, cli("lookup").out) == (1, "weather\n")


def real_receipt():
    name = "402xagent_receipt_dryrun_signed_sc-7cf5080faccbc6ee.json"
    return shared_file(f"data/402xagent-receipts/{name}")


def alterations(value):
    """Copies of `value`, each with one field changed, removed or added, at any depth."""
    if isinstance(value, dict):
        yield value | {"added": 1}
        for name, inner in value.items():
            yield {key: value[key] for key in value if key != name}
            yield from (value | {name: changed} for changed in alterations(inner))
    elif isinstance(value, list):
        yield [*value, 1]
        for at, inner in enumerate(value):
            yield from ([*value[:at], changed, *value[at + 1 :]] for changed in alterations(inner))
    else:
        yield f"x{value[1:]}x" if isinstance(value, str) else (value or 0) + 1


def test_a_real_receipt_verifies_until_any_field_changes(cli):
    from guard402.opinions.receipts import verify_signed

    assert cli("verify", real_receipt()).code == 0
    altered = list(alterations(json.loads(real_receipt().read_bytes())))
    assert len(altered) > 100
    assert [document for document in altered if verify_signed(document)] == []


def test_a_real_receipt_verifies_by_its_id_alone(cli, stall):
    for receipt_id in ("sc-7cf5080faccbc6ee", RECEIPT):
        stall.answer(f"/v1/receipts/{receipt_id}", 200, real_receipt().read_bytes())
    assert (cli("verify", "sc-7cf5080faccbc6ee").code, cli("verify", RECEIPT).code) == (0, 3)


def test_a_newer_key_is_fetched_only_with_the_receipt(cli, stall, tmp_path):
    key, other = ReportKey(bytes(32)), ReportKey(b"1" * 32)
    signed = key.sign({"id": RECEIPT})
    stall.answer(f"/v1/receipts/{RECEIPT}", 200, signed)
    stall.answer("/.well-known/402xagent-keys.json", 200, {"keys": [key.jwk]})
    assert (cli("verify", saved(tmp_path, "r.json", signed)).code, stall.requests) == (1, [])
    assert cli("verify", RECEIPT).code == 0
    assert cli("verify", RECEIPT, "--keys", saved(tmp_path, "k", {"keys": [other.jwk]})).code == 1


def test_the_keystore_is_unlocked_only_for_a_fee(cli, stall, home, monkeypatch):
    from eth_account import Account

    monkeypatch.delenv("GUARD402_EVM_KEY")
    saved(home, "keystore.json", Account.encrypt("11" * 32, "words", "pbkdf2", iterations=1))
    stall.answer("/v1/lookup", 200, {"results": [{}]})
    assert cli("lookup", "search").code == 0
    charge(stall, "/v1/lookup", 20_000, {"results": [{}]})
    locked = cli("lookup", "search")
    assert (locked.code, "GUARD402_PASSPHRASE" in locked.err) == (3, True)
    monkeypatch.setenv("GUARD402_PASSPHRASE", "words")
    assert cli("lookup", "search", "--json").json["fee"]["usd"] == "0.02"


@pytest.fixture
def advised(home, stall):
    """Each purchase asks 402xAgent, for a fee."""
    table = f'[opinions.agent]\nurl = "{stall.url}"\nwhen = "always"\n'
    (home / "config.toml").write_text(table)
    charge(stall, CHECK, 20_000, says())
    charge(stall, "/paid", 10_000, b"content")
    return f"{stall.url}/paid"


def test_pay_tells_the_fee_of_a_purchase_that_succeeds(cli, advised):
    told = cli("pay", advised)
    assert (told.code, told.out) == (0, "content")
    assert "Fee for a second opinion from 127.0.0.1: $0.02 (pay_" in told.err
    result = cli("pay", advised, "--json").json
    assert [(fee["usd"], fee["fee_for"]) for fee in result["fees"]] == [
        ("0.02", result["payment"]["id"])
    ]


def test_a_dry_run_pays_no_fee(cli, stall, advised):
    assert (cli("pay", advised, "--dry-run").code, sent_to(stall, CHECK)) == (0, [])


@pytest.mark.parametrize("verdict", ["pay", "skip"])
def test_the_fetch_tool_tells_the_fee(stall, advised, verdict):
    charge(stall, CHECK, 20_000, says(verdict))
    with Guard.from_config() as guard:
        result = asyncio.run(AgentTools(guard, allow_private=True).fetch(advised, None, None, None))
    assert ("error" in result) == (verdict == "skip")
    assert [(fee["kind"], fee["usd"]) for fee in result["fees"]] == [("fee", "0.02")]
