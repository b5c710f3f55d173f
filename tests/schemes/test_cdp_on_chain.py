"""cdp-sdk's real accounts, with a server on loopback in place of Coinbase's."""

import asyncio
import base64
import json
import secrets

import httpx
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from eth_account import Account
from eth_account.messages import _hash_eip191_message, encode_defunct, encode_typed_data
from eth_account.signers.base import BaseAccount
from fastapi import FastAPI, Request

from guard402 import EvmSigner, InputError
from guard402.io.runtime import ASYNC
from guard402.schemes.evm.eip712 import TypedData
from tests.rig.contracts import EXACT_PROXY, PERMIT2
from tests.rig.serving import serve
from tests.shop import PAYEE, USDC

PERMIT2_TYPES = {
    "PermitWitnessTransferFrom": [
        ("permitted", "TokenPermissions"),
        ("spender", "address"),
        ("nonce", "uint256"),
        ("deadline", "uint256"),
        ("witness", "Witness"),
    ],
    "TokenPermissions": [("token", "address"), ("amount", "uint256")],
    "Witness": [("to", "address"), ("validAfter", "uint256")],
}


@pytest.fixture
def cdp(monkeypatch):
    monkeypatch.setenv("DISABLE_CDP_USAGE_TRACKING", "true")
    monkeypatch.setenv("DISABLE_CDP_ERROR_REPORTING", "true")
    import cdp

    return cdp


def coinbase(key):
    """The three routes that the accounts use."""
    app = FastAPI()

    @app.get("/v2/evm/accounts/{address}")
    def account():
        return {"address": key.address}

    @app.post("/v2/evm/accounts/{address}/sign")
    def sign_hash(body: dict):
        return {"signature": key.unsafe_sign_hash(body["hash"]).signature.to_0x_hex()}

    @app.post("/v2/evm/accounts/{address}/sign/typed-data")
    async def sign_typed_data(request: Request):
        # Like many servers, it reads a number as a double, and wants the domain's type spelt out.
        typed = json.loads(await request.body(), parse_int=lambda text: int(float(text)))
        assert "EIP712Domain" in typed["types"]
        return {"signature": key.sign_typed_data(full_message=typed).signature.to_0x_hex()}

    return app


class Minimal(BaseAccount):
    """Has no more than the base class demands, and so no `sign_typed_data`."""

    address = sign_message = unsafe_sign_hash = sign_transaction = None

    def __init__(self, key):
        self.address, self.sign_message = key.address, key.sign_message


@pytest.fixture(params=["server", "local", "minimal"])
def run_with_signer(request, cdp):
    """run_with_signer(key, work): awaits `work(signer)` for one kind of account with that key."""
    secret = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    credentials = [base64.b64encode(raw).decode() for raw in (secrets.token_bytes(64), secret)]

    async def run(url, key, work):
        async with cdp.CdpClient("id", *credentials, base_path=url) as client:
            server = await client.evm.get_account(key.address)
            kinds = {
                "server": server,
                "local": cdp.EvmLocalAccount(server),
                "minimal": Minimal(key),
            }
            return await work(EvmSigner.from_signer(kinds[request.param]))

    def served(key, work):
        with serve(coinbase(key)) as url:
            return asyncio.run(run(url, key, work))

    return served


def test_an_account_pays(run_with_signer, make_guard, evm, buyer, seller):
    async def pay(signer):
        async with make_guard(signers=[signer]).wrap(httpx.AsyncClient(timeout=60)) as client:
            await client.get(f"{seller.url}/data")

    run_with_signer(Account.from_key(buyer.key), pay)
    assert evm.balance(seller.payee) == 10_000


def test_an_account_signs_nested_typed_data(run_with_signer):
    domain = {"name": "Permit2", "chainId": 8453, "verifyingContract": PERMIT2}
    message = {
        "permitted": {"token": USDC, "amount": 10_000},
        "spender": EXACT_PROXY,
        "nonce": 2**255 + 1,
        "deadline": 1_900_000_000,
        "witness": {"to": PAYEE, "validAfter": 0},
    }
    types = {s: [{"name": n, "type": t} for n, t in fields] for s, fields in PERMIT2_TYPES.items()}
    key, signable = Account.create(), encode_typed_data(domain, types, message)
    digest = _hash_eip191_message(signable)
    typed = TypedData(domain, PERMIT2_TYPES, "PermitWitnessTransferFrom", message, digest)
    signature = run_with_signer(key, lambda signer: signer.sign(typed, ASYNC))
    assert signature == key.sign_message(signable).signature


def test_an_account_signs_text(run_with_signer):
    key = Account.create()
    signature = run_with_signer(key, lambda signer: signer.sign_message("Sign in", ASYNC))
    assert signature == key.sign_message(encode_defunct(text="Sign in")).signature


def test_a_smart_account_is_told_what_it_lacks(cdp):
    owner = Account.create()
    with pytest.raises(InputError, match="`network` and an `rpc_url`"):
        EvmSigner.from_signer(cdp.EvmSmartAccount(owner.address, owner))
