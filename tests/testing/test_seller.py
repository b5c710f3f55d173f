import asyncio
import base64
import json
import secrets
import subprocess
import sys
import time
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pytest
from eth_account import Account

from guard402 import PaymentFailed, PaymentRefused, payment_of
from guard402.testing import SandboxSeller, throwaway_guard
from tests.shop import URL, USDC, encode

FIELDS = (
    "from address,to address,value uint256,validAfter uint256,validBefore uint256,nonce bytes32"
)
TYPES = [dict(zip(("name", "type"), f.split(), strict=True)) for f in FIELDS.split(",")]


@pytest.fixture(params=["in process", "loopback"])
def visit(request, connect, guard):
    """visit(seller): a guarded caller of each kind, and the URL to ask for."""
    servers = []

    def open_door(seller):
        if request.param == "in process":
            return connect(guard, transport=seller.transport()), URL
        servers.append(seller.serve())
        return connect(guard), f"{servers[-1].__enter__()}/data"

    yield open_door
    for server in servers:
        server.__exit__(None, None, None)


@pytest.mark.parametrize("version", [1, 2])
def test_a_payment_is_charged_and_served(visit, alerts, version):
    seller = SandboxSeller("0.25", version=version)
    caller, url = visit(seller)
    response = caller.get(url)
    [charge], payment = seller.charges, payment_of(response)
    assert response.json() == {"paid": True, "path": "/data"}
    assert (charge.usd, charge.payer, charge.url) == (Decimal("0.25"), payment.payer, url)
    assert (payment.state, payment.transaction) == ("settled", charge.transaction)
    assert alerts == []


def test_own_content_sees_a_streamed_upload_and_streams_back(visit):
    seller = SandboxSeller(content=lambda r: httpx.Response(201, content=iter([r.content, b"!"])))
    caller, url = visit(seller)
    response = caller.post(url, content=caller.chunks(b"a", b"b"))
    assert (response.status_code, response.text) == (201, "ab!")


def test_lost_answers_are_charged_once(visit):
    seller = SandboxSeller()
    seller.lose_answers()
    seller.lose_answers(2, status=502)
    caller, url = visit(seller)
    with pytest.raises(caller.library.TransportError):
        caller.get(url)
    assert [caller.get(url).status_code for _ in range(3)] == [502, 502, 200]
    assert (seller.payments_received, seller.charged) == (4, Decimal("0.01"))


def test_a_seller_that_does_not_replay_keeps_the_money(guard):
    seller = SandboxSeller(replays=False)
    seller.lose_answers(status=502)
    client = guard.wrap(httpx.Client(transport=seller.transport()))
    client.get(URL)
    with pytest.raises(PaymentFailed, match="paid_not_delivered"):
        client.get(URL)


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (lambda seller: seller.reprice("0.02", after=2), "price-rise"),
        (lambda seller: seller.swap_payee(after=2), "payee-change"),
    ],
)
def test_a_change_comes_after_so_many_charges(guard, script, code):
    seller = SandboxSeller(network="polygon")
    script(seller)
    client = guard.wrap(httpx.Client(transport=seller.transport()))
    assert [client.get(URL).status_code for _ in range(2)] == [200, 200]
    with pytest.raises(PaymentRefused, match=code):
        client.get(URL)
    assert seller.payments_received == 2


def signed_by_eth_account(seller, name="USD Coin", forged=None, **changes):
    account = Account.create()
    message = {
        "from": account.address,
        "to": seller.pay_to,
        "value": 10_000,
        "validAfter": 0,
        "validBefore": int(time.time()) + 60,
        "nonce": f"0x{secrets.token_hex(32)}",
    } | changes
    domain = {"name": name, "version": "2", "chainId": 8453, "verifyingContract": USDC}
    signed = account.sign_typed_data(domain, {"TransferWithAuthorization": TYPES}, message)
    authorization = {name: str(value) for name, value in message.items()} | (forged or {})
    payload = {"signature": f"0x{signed.signature.hex()}", "authorization": authorization}
    accepted = {"scheme": "exact", "network": "eip155:8453"}
    return encode({"x402Version": 2, "accepted": accepted, "payload": payload})


def present(seller, header):
    response = httpx.Client(transport=seller.transport()).get(
        URL, headers={"PAYMENT-SIGNATURE": header}
    )
    challenge = json.loads(base64.b64decode(response.headers.get("PAYMENT-REQUIRED", "e30=")))
    return SimpleNamespace(status=response.status_code, error=challenge.get("error"))


def test_another_clients_signature_is_charged_once():
    seller = SandboxSeller()
    header = signed_by_eth_account(seller)
    assert present(seller, header).status == 200
    assert present(seller, header).error == "invalid_exact_evm_nonce_already_used"
    assert len(seller.charges) == 1


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"name": "USDC"}, "payload_signature"),
        ({"forged": {"from": "0x" + "11" * 20}}, "payload_signature"),
        ({"value": 1, "forged": {"value": "10000"}}, "payload_signature"),
        ({"forged": {"value": "-1"}}, "invalid_payload"),
        ({"to": "0x" + "11" * 20}, "recipient_mismatch"),
        ({"value": 9_999}, "value_mismatch"),
        ({"validBefore": 1}, "valid_before"),
        ({"validAfter": 2**40}, "valid_after"),
    ],
)
def test_a_bad_payment_is_not_charged(changes, reason):
    seller = SandboxSeller()
    assert present(seller, signed_by_eth_account(seller, **changes)).error.endswith(reason)
    assert seller.charges == []


def test_a_throwaway_guard_shares_nothing(home, monkeypatch):
    monkeypatch.setenv("GUARD402_RUN", "mine")
    with throwaway_guard() as guard:
        response = guard.wrap(httpx.Client(transport=SandboxSeller().transport())).get(URL)
    assert payment_of(response).run is None
    assert not home.exists()


def test_the_sandbox_imports_no_test_tool():
    code = "import sys, guard402.testing; print({'pytest', 'httpx2', 'x402'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_documented_pytest_example_passes(tmp_path, request):
    page = (request.config.rootpath / "docs/reference/testing.md").read_text()
    conftest, tests = (block.partition("```")[0] for block in page.split("```python\n")[1:3])
    (tmp_path / "conftest.py").write_text(conftest)
    (tmp_path / "test_agent.py").write_text(tests)
    command = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "2 passed" in result.stdout, result.stdout


def official_sign_in(seller, account, **changes):
    """The header that the official SDK's client makes for the seller's challenge."""
    from x402.extensions.sign_in_with_x import create_siwx_payload, encode_siwx_header

    with httpx.Client(transport=seller.transport()) as client:
        asked = json.loads(base64.b64decode(client.get(URL).headers["PAYMENT-REQUIRED"]))
    offer = asked["extensions"]["sign-in-with-x"]
    info = offer["info"] | offer["supportedChains"][0]
    proof = asyncio.run(create_siwx_payload(info | changes, account, changes.get("uri", URL)))
    return {"SIGN-IN-WITH-X": encode_siwx_header(proof)}


@pytest.mark.slow
def test_it_lets_in_only_a_sound_sign_in_of_a_wallet_that_paid_for_the_path(make_guard):
    seller, payer = SandboxSeller(sign_in=True), Account.create()
    client = httpx.Client(transport=seller.transport())
    sound = official_sign_in(seller, payer, statement="Welcome")
    assert client.get(URL, headers=sound).status_code == 402
    make_guard(payer.key).wrap(httpx.Client(transport=seller.transport())).get(URL)

    strangers = official_sign_in(seller, Account.create())
    forged = json.loads(base64.b64decode(strangers["SIGN-IN-WITH-X"])) | {"address": payer.address}
    for unsound in (
        strangers,
        {"SIGN-IN-WITH-X": encode(forged)},
        {"SIGN-IN-WITH-X": encode(forged | {"signature": "0x00"})},
        {"SIGN-IN-WITH-X": "junk"},
        official_sign_in(seller, payer, domain="other.test", uri="https://other.test/data"),
        official_sign_in(seller, payer, issuedAt="2020-01-01T00:00:00Z"),
        official_sign_in(seller, payer, expirationTime="2020-01-01T00:00:00Z"),
    ):
        assert client.get(URL, headers=unsound).status_code == 402
    assert client.get(f"{URL}/other", headers=sound).status_code == 402
    assert client.get(f"{URL}?q=1", headers=sound).json()["paid"]
    assert (seller.sign_ins, len(seller.charges)) == (1, 1)
