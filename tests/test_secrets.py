"""Marked secrets go in everywhere that a user puts one, and come out nowhere."""

import asyncio
import base64
import json
import logging
import re
import socket
import sqlite3
import subprocess
import traceback
from contextlib import closing
from itertools import chain

import httpx
import pytest
from solders.keypair import Keypair

from guard402 import Guard, GuardError
from guard402.model.redaction import redacted
from guard402.serving.console.views import VIEWS
from guard402.serving.tools import AgentTools
from guard402.testing.serving import on_loopback
from guard402_cli.commands import COMMANDS
from tests.cli.processes import COMMAND
from tests.console.visitors import visit
from tests.shop import SignInShop, challenge, encode, option, paywall, receipt

EVM_KEY, STORED_KEY = "5ec2e7" * 10 + "0001", "c0ffee" * 10 + "0002"
SOLANA_KEY = str(Keypair.from_seed(bytes(range(32))))
KEYS = [EVM_KEY, STORED_KEY, SOLANA_KEY]
QUERY = "query0marked0value"
PASSPHRASE, DATABASE, BEARER, COOKIE, API_KEY, LOGIN, RPC, WEBHOOK = TOKENS = [
    f"{name}0marked0secret"
    for name in ("passphrase", "database", "bearer", "cookie", "apikey", "login", "rpc", "webhook")
]
HEADERS = {"Authorization": f"Bearer {BEARER}", "Cookie": f"a=1; id={COOKIE}", "X-Api-Key": API_KEY}
HEADER_FLAGS = [part for pair in HEADERS.items() for part in ("-H", ": ".join(pair))]
FAULTS = ["no-options", "unreadable", "dear", "rejected", "unsettled", "broken", "drop", "garbled"]
ECHOED = ["url", "query", "authorization", "cookie", "x-api-key", "payment", "signature"]


class Parrot:
    """A seller, an RPC, a service and a webhook, which repeat the request wherever they can.

    The path is /FAULT/PART. One part at a time, since messages keep only the start of a text.
    """

    def __init__(self):
        self.payments, self.posted, self.quotes = [], [], 0

    def __call__(self, request):
        _, fault, part, *_ = f"{request.url.path}/".split("/")
        if fault == "webhook":
            self.posted.append(request.content.decode())
            return httpx.Response(400, text=str(request.url))
        if fault == "rpc":
            error = {"code": -32000, "message": f"bad key in {request.url}"}
            return httpx.Response(200, json={"jsonrpc": "2.0", "id": 1, "error": error})
        if fault == "service":
            self.posted.append(f"{request.url} {request.content.decode()}")
            return httpx.Response(400, json={"error": "no"})
        said = f"you sent {self._parts(request).get(part, '')}"
        if "payment-signature" in request.headers:
            return self._answer(fault, said)
        return self._ask(fault, said, str(request.url))

    def _parts(self, request):
        parts = dict(request.headers) | {"url": request.url, "query": request.url.params.get("k")}
        if header := request.headers.get("payment-signature"):
            signature = json.loads(base64.b64decode(header))["payload"]["signature"][2:]
            self.payments += [header, signature]
            parts |= {"payment": header, "signature": signature}
        return parts

    def _ask(self, fault, said, url):
        self.quotes += 1  # so that the description drifts
        fields = {"error": said, "resource": {"url": url, "description": f"{said} {self.quotes}"}}
        if fault == "unreadable":
            return httpx.Response(402, headers={"PAYMENT-REQUIRED": said}, text=said)
        if fault == "no-options":
            return paywall(challenge(accepts=[], **fields))
        price = {"dear": 5_000_000, "held": 600_000}.get(fault, 100)
        return paywall(challenge(option(price), **fields), json={"debug": said})

    def _answer(self, fault, said):
        unsettled = receipt(success=False, errorReason=said, transaction=said)
        return {
            "rejected": paywall(challenge(error=said)),
            "unsettled": httpx.Response(402, headers=unsettled),
            "broken": httpx.Response(500, headers=unsettled, text=said),
            "drop": None,
            "garbled": httpx.Response(200, headers={"X": f"x\r\n{said}"}),
        }.get(fault, httpx.Response(200, headers=receipt(transaction=said), text="content"))


@pytest.fixture
def parrot(home, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "guard402")
    monkeypatch.setattr("eth_keyfile.keyfile.get_default_work_factor_for_kdf", lambda kdf: 2)
    monkeypatch.setenv("GUARD402_EVM_KEY", EVM_KEY)
    monkeypatch.setenv("GUARD402_SOLANA_KEY", SOLANA_KEY)
    monkeypatch.setenv("GUARD402_PASSPHRASE", PASSPHRASE)
    parrot = Parrot()
    with on_loopback(parrot) as url, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))  # ours, and it refuses every connection
        parrot.dead = f"127.0.0.1:{unheard.getsockname()[1]}"
        parrot.url = lambda path: f"{url.replace('//', f'//me:{LOGIN}@')}/{path}?k={QUERY}"
        parrot.plain = lambda path: f"{url}/{path}?k={QUERY}"
        services = "\n".join(
            f'{name} = {{ url = "{url}/service" }}'
            for name in ("agent", "readiness", "quote_diff", "reconcile")
        )
        home.mkdir()
        (home / "config.toml").write_text(
            f'rpc = {{ base = ["{url}/rpc/{RPC}", "http://me:{RPC}@{parrot.dead}/?k={RPC}"] }}\n'
            f'[alerts]\nfile = "alerts.jsonl"\nwebhook = "{url}/webhook/{WEBHOOK}"\n'
            f'[policy]\napprove_above = "0.50"\n[opinions]\n{services}\n'
        )
        yield parrot


def leaks(text, secrets):
    """Each secret in `text`, also inside base64, with what comes before it."""
    texts = [text]
    for blob in re.findall(r"[A-Za-z0-9+/]{24,}", text):
        texts.append(base64.b64decode(blob[: len(blob) // 4 * 4]).decode("latin-1"))
    found = ((text, text.find(secret)) for text in texts for secret in set(secrets))
    return sorted({text[max(0, at - 90) : at + 24] for text, at in found if at >= 0})


def assert_nothing_leaked(parrot, home, caplog, output="", tracebacks=""):
    secrets = [*KEYS, *TOKENS]
    alerts = (home / "alerts.jsonl").read_text() + "\n".join(parrot.posted)
    assert "price-cap" in alerts and "price-cap" in caplog.text and parrot.posted
    assert leaks(caplog.text + alerts + tracebacks, [*secrets, *parrot.payments, QUERY]) == []
    assert leaks(output, [*secrets, *parrot.payments]) == []
    with closing(sqlite3.connect(home / "ledger.sqlite3")) as ledger:
        stored = "\n".join(ledger.iterdump())
    assert QUERY in stored  # as evidence of what was bought
    files = (file.read_text("latin-1") for file in home.rglob("*") if file.is_file())
    others = "".join(text for text in files if "[opinions]" not in text)
    assert leaks(stored + others, secrets) == []


def probes(parrot, folder):
    listing = folder / "urls.txt"
    urls = [parrot.plain(f"{fault}/url") for fault in ("ok", "no-options", "unreadable")]
    urls += [parrot.url("ok/url"), f"http://{parrot.dead}/?k={QUERY}", f"http://me:{LOGIN}@[/"]
    listing.write_text("\n".join(urls))
    for url in urls:
        for command in (["preflight"], ["check"], ["capture"], ["scan"], ["watch", "--once"]):
            yield *command, url, "--allow-private"
    yield "check", urls[0], "--allow-private", "--remote"
    yield "preflight", urls[0], "--allow-private", "--remote"
    yield "scan", listing, "--allow-private", "--junit", folder / "junit.xml"
    yield "watch", "--once", listing, "--allow-private"
    for name in ("a.json", "b.json"):
        yield "capture", urls[0], "--allow-private", "-o", folder / name
    yield "diff", folder / "a.json", folder / "b.json", "--sign"
    yield "diff", folder / "a.json", folder / "b.json"
    yield "verify", folder / "a.json"
    yield "history", "--html", folder / "history.html"
    yield "history", parrot.url("ok/url")


def purchases(parrot, folder):
    for fault in ["ok", "held", *FAULTS]:
        yield "pay", parrot.url(f"{fault}/authorization"), "--run", "job", "-o", folder / "content"
        yield "pay", parrot.plain(f"{fault}/cookie"), *HEADER_FLAGS, "-o", folder / "content"
    for fault in ("garbled", "broken"):
        yield "pay", parrot.plain(f"{fault}/payment"), "-o", folder / "content"
    yield "pay", parrot.plain("no-options/x-api-key"), *HEADER_FLAGS, "--dry-run"
    yield "pay", f"http://me:{LOGIN}@{parrot.dead}/?k={QUERY}", *HEADER_FLAGS
    yield from [("approve",), ("freeze",), ("freeze", "--off"), ("budget",), ("wallet",)]
    yield from [("payments",), ("payments", "--undelivered"), ("payments", "--csv")]
    yield from [("spend", "--by", "host"), ("spend", "--csv"), ("spend", "--refused")]
    yield from [("status",), ("reconcile", "--run", "job"), ("lookup", "web-search")]
    yield "reconcile", "--run", "job", "--export"
    yield from [("demo",), ("rules",), ("init",)]


def slips(parrot, folder):
    """A secret in the wrong place, and settings that do not work."""
    database = f"postgresql://me:{DATABASE}@{parrot.dead}/guard"
    settings = [
        f'store = "{database}"',
        f'store = "{database.replace("postgresql", "postgress")}"',
        f'store = "postgresql://me:{DATABASE}%zz@{parrot.dead}/guard"',
        f'keystore = "{EVM_KEY}"',
        f'key = "{EVM_KEY}"',
        f'passphrase = "{PASSPHRASE}"',
        f'rpc = "htps://{parrot.dead}/{RPC}"',
        f'[alerts]\nwebhook = "{parrot.dead}/{WEBHOOK}"',
        f'[alerts]\nfile = "http://{parrot.dead}/{WEBHOOK}"',
    ]
    for number, text in enumerate(settings):
        (folder / f"{number}.toml").write_text(text)
        yield "budget", "--config", folder / f"{number}.toml"
    yield "mcp", "--config", folder / "3.toml"
    yield "serve", "--config", folder / "3.toml"
    yield "console", "--config", folder / "0.toml"
    yield "run", "--config", folder / "3.toml", "true"
    yield "run", "sh", "-c", "env"
    yield "allowance", "--network", "base"
    yield "allowance", "1", "--network", "base", "--yes"
    yield "allowance", EVM_KEY, "--network", "base"
    yield "init", "--store", database
    yield "init", "--import", EVM_KEY
    yield "init", f"--key={EVM_KEY}"
    yield "pay", parrot.url("ok/url"), "-H", "Authorization:", "Bearer", BEARER
    yield "pay", parrot.url("ok/url"), "-H", f"Bearer {BEARER}"
    yield "pay", f"me:{LOGIN}@{parrot.dead}/"
    yield "check", f"me:{LOGIN}@{parrot.dead}/"
    yield "scan", f"me:{LOGIN}@{parrot.dead}/"
    yield "status", SOLANA_KEY
    yield (parrot.url("ok/url"),)


def test_no_command_lets_a_secret_out(cli, parrot, home, caplog, tmp_path, monkeypatch):
    ran, codes, output = set(), set(), []

    def run(*line):
        for flags in ([], ["--json"]):
            outcome = cli(*line, *flags)
            codes.add(outcome.code)
            output.append(without_the_answer(outcome.out) + outcome.err)
        ran.add(line[0])

    for line in chain.from_iterable(
        lines(parrot, tmp_path) for lines in (probes, purchases, slips)
    ):
        run(*line)
    for payment in cli("payments", "--json", "--limit", 2).json["payments"]:
        run("status", payment["id"])
    run("deny", cli("approve", "--json").json["holds"][0]["id"])
    run("agents")
    with Guard.from_config(signers=()) as guard, visit(guard) as console:
        output += [console.view(name, host="127.0.0.1") for name in VIEWS]
    run("alerts", "--limit", 1000)
    run("alerts", "--test")
    run("forget", parrot.url("ok/url"))
    run("forget", f"me:{LOGIN}@{parrot.dead}/nowhere")
    for variable, key in [("GUARD402_EVM_KEY", EVM_KEY), ("GUARD402_SOLANA_KEY", SOLANA_KEY)]:
        monkeypatch.setenv(variable, f"{key}!")
        run("wallet")
        monkeypatch.delenv(variable)
    monkeypatch.setattr("guard402_cli.commands.init._existing_key", lambda: STORED_KEY)
    run("init", "--import")
    run("pay", parrot.url("ok/url"))
    monkeypatch.setenv("GUARD402_PASSPHRASE", f"{PASSPHRASE}!")
    run("pay", parrot.url("ok/url"))

    assert ran >= set(COMMANDS) and codes == {0, 1, 2, 3, 4}
    output += [(tmp_path / name).read_text() for name in ("junit.xml", "history.html", "a.json")]
    assert_nothing_leaked(parrot, home, caplog, output="\n".join(output))


def without_the_answer(out):
    """`pay --json` hands over the seller's headers and body as they came."""
    return re.sub(r'"headers": \{.*?\}|"body": "[^"]*"', "", out, flags=re.DOTALL)


def test_a_seller_that_repeats_the_request_gets_no_secret_logged(parrot, home, caplog):
    seen = []
    with (
        Guard.from_config(on_alert=seen.append, on_payment=seen.append) as guard,
        guard.wrap(httpx.Client(headers=HEADERS)) as client,
    ):
        for fault in ["ok", "ok", *FAULTS]:
            for part in ECHOED:
                try:
                    client.get(parrot.plain(f"{fault}/{part}"))
                except GuardError as error:
                    seen += ["".join(traceback.format_exception(error)), error, vars(error)]
                except httpx.HTTPError as error:
                    seen.append(error.__notes__)  # The rest is httpx's own.
        seen += [guard, *guard.payments(), *guard.holds()]
        output = json.dumps([payment.to_json() for payment in guard.payments()])
    assert "you sent" in output and parrot.payments
    assert_nothing_leaked(parrot, home, caplog, output, "\n".join(map(repr, seen)))


def test_the_mcp_server_shows_a_model_no_secret(parrot):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}
    calls = [("fetch", {"url": parrot.plain(f"{fault}/signature")}) for fault in ["ok", *FAULTS]]
    calls += [("budget", {}), ("payments", {})]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp", "--allow-private"], text=True, **pipes) as server:

        def send(method, **fields):
            message = {"jsonrpc": "2.0", "method": method} | fields
            print(json.dumps(message), file=server.stdin, flush=True)
            return server.stdout.readline() if "id" in fields else ""

        said = send("initialize", id=0, params=hello) + send("notifications/initialized")
        for number, (name, arguments) in enumerate(calls, 1):
            said += send("tools/call", id=number, params={"name": name, "arguments": arguments})
        _, logged = server.communicate()
    assert "you sent" in said and "price-cap" in logged
    assert leaks(said + logged, [*KEYS, *TOKENS, *parrot.payments]) == []
    assert leaks(logged, [QUERY]) == []


@pytest.mark.slow
@pytest.mark.parametrize("part", ["header", "signature"])
def test_pay_and_the_fetch_tool_show_no_sign_in(cli, home, tmp_path, monkeypatch, part):
    monkeypatch.setenv("GUARD402_EVM_KEY", EVM_KEY)
    home.mkdir()
    (home / "config.toml").write_text("[policy]\nsign_in = true\n")
    shop, secrets = SignInShop(), []
    shop.options = []

    def seller(request):
        asked = shop(request)
        if not (header := request.headers.get("sign-in-with-x")):
            return asked
        secrets.append(header if part == "header" else shop.sign_ins[-1]["signature"][2:])
        said, fault = f"you sent {secrets[-1]}", request.url.path.strip("/")
        if fault == "garbled":
            return httpx.Response(200, headers={"X": f"x\r\n{said}"})
        return httpx.Response(int(fault), text=said)

    with on_loopback(seller) as url, Guard.from_config() as guard:
        tools = AgentTools(guard, allow_private=True)
        for fault in ("garbled", "402", "404", "500", "200"):
            fetched = asyncio.run(tools.fetch(f"{url}/{fault}", None, None, None))
            paid = cli("pay", f"{url}/{fault}", "-o", tmp_path / "content")
            assert leaks(f"{fetched} {paid}", secrets) == []
            assert (
                "you sent" in f"{fetched} {paid}" and "payment was sent" not in f"{fetched} {paid}"
            )
    assert (fetched["body"].rstrip("="), len(secrets)) == ("you sent [sign-in removed]", 10)


@pytest.mark.parametrize("text", [f"a {BEARER}", encode({"a": BEARER}), encode({"ab": BEARER})])
def test_the_search_finds_a_secret(text):
    assert leaks(f'"{text}"', TOKENS)


def test_a_secret_that_an_excerpt_cuts_in_two_is_removed():
    assert redacted(f"you sent {BEARER[:-1]}…", [BEARER]) == "you sent …"
