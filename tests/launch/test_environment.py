"""What the command finds in its environment, and what it does not."""

from pathlib import Path

import pytest
from solders.keypair import Keypair

from guard402 import EvmSigner
from guard402.facade.config import Config
from guard402.serving.launch.environment import through_gateway, without_secrets

KEY, SOLANA_KEY = "c0ffee" * 10 + "0002", Keypair.from_seed(bytes(range(32)))
STORE, RPC = "postgresql://me:pw@127.0.0.1/guard", "https://rpc.example/v2/key"
WEBHOOK = "https://hooks.example/secret"
LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"


def environment(inherited, allow_private=False):
    url, bundle = "http://127.0.0.1:5000", Path("/ca.pem")
    return through_gateway(inherited, url, "g402_t", bundle, allow_private=allow_private)


def test_our_secrets_go_under_any_name():
    ours = ("EVM_KEY", "SOLANA_KEY", "STORE", "RUN", "TOKEN", "OF_A_LATER_RELEASE")
    copies = {
        "PRIVATE_KEY": f"0x{KEY.upper()}",
        "WALLETS": f'{{"solana": "{SOLANA_KEY}"}}',
        "UNLOCK": "open sesame ",
        "DATABASE_URL": STORE,
        "PGPASSWORD": "pw",
        "RPCS": f"https://other.example,{RPC}",
        "SLACK": WEBHOOK,
    }
    kept = {
        "GUARD402_HOME": "/home",
        "GUARD402_PER_DAY": "1",
        "ANOTHER_WALLET": "42" * 32,
        "NOT_A_KEY": "0" * 64 + " " + "z" * 88,
        "PHRASE": "say open sesame",
    }
    inherited = {f"GUARD402_{name}": "x" for name in ours} | {"GUARD402_PASSPHRASE": "open sesame"}
    config = Config(store=STORE, rpc={"base": RPC}, alerts={"webhook": WEBHOOK})
    wallets = {EvmSigner.from_key(KEY).address, str(SOLANA_KEY.pubkey())}
    assert without_secrets(inherited | copies | kept, config, wallets) == (kept, sorted(copies))


def test_with_no_secrets_nothing_of_the_users_goes():
    inherited = {"EMPTY": "", "PGPASSWORD": "their own"}
    assert without_secrets(inherited, Config(), ()) == (inherited, [])


def test_the_users_proxy_gives_way_to_the_gateway_in_every_spelling():
    names = ("HTTPS_PROXY", "Https_Proxy", "http_proxy", "ALL_PROXY", "all_proxy")
    found = environment(dict.fromkeys(names, "http://me:pw@proxy.example"))
    assert {name: text for name, text in found.items() if name.lower().endswith("_proxy")} == {
        **dict.fromkeys(
            ("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"),
            "http://agent:g402_t@127.0.0.1:5000",
        ),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), LOOPBACK),
        "NODE_USE_ENV_PROXY": "1",
    }


@pytest.mark.parametrize("name", ["no_proxy", "NO_PROXY"])
def test_only_private_hosts_still_go_around_the_gateway(name):
    private = "db,db:5432,.corp.internal,*.LOCAL,10.0.0.0/8,192.168.1.5:8080,fd00::1,[fd00::2]:80"
    public = "*, .example.com,,api.example.com:443 8.8.8.8,0.0.0.0/0,::/0,.com,<local>"
    found = environment({name: f"{public}, {private},localhost"})
    assert found["no_proxy"] == found["NO_PROXY"] == f"{LOOPBACK},{private}"


def test_with_allow_private_only_the_gateway_itself_is_reached_directly():
    assert environment({"NO_PROXY": "localhost,db"}, True)["NO_PROXY"] == "127.0.0.1:5000"
