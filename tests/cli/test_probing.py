import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest

from guard402.model import reasons
from guard402.policy.rules import all_rules
from guard402.schemes.registry import SCHEMES
from tests import stalls
from tests.shop import option

stall = stalls.stall

OWN = "--allow-private"
HOSTILE = "\x1b[2J\x07[bold red]<b>&\u202e\nPASS\ud800"


@pytest.mark.parametrize("command", ["preflight", "check"])
def test_exit_codes(cli, stall, command):
    urls = stall.url, stall.answer("/free", 200), "https://", stall.answer("/down", 503)
    assert [cli(command, url, OWN).code for url in urls] == [0, 1, 2, 3]
    assert [cli(command, url, OWN, "--json").code for url in urls] == [0, 1, 2, 3]
    refused = cli(command, stall.url)
    assert (refused.code, "ssrf_blocked" in refused.out, OWN in refused.out) == (1, True, True)


def test_scan_exit_codes(cli, stall, tmp_path):
    free, down, codes = stall.answer("/free", 200), stall.answer("/down", 503), []
    for urls in ([stall.url], [down, free], [], [stall.url, down]):
        (tmp_path / "urls").write_text("\n".join(urls))
        codes.append(cli("scan", tmp_path / "urls", OWN).code)
    assert codes == [0, 1, 2, 3]


def test_an_advisory_failure_has_its_fix_and_says_that_the_guard_would_pay(cli, stall):
    outcome = cli("preflight", stall.sell("/a", url="https://elsewhere.test/a"), OWN)
    assert outcome.code == 1
    assert re.search(r"FAIL  resource-url: .*\n  Fix: .*\n\nThe guard would still", outcome.out)
    assert "A PASS" not in outcome.out


def test_a_pass_says_what_it_does_not_prove(cli, stall):
    assert "It does not prove that a payment will settle" in cli("preflight", stall.url, OWN).out


def test_the_json_has_the_agreed_fields(cli, stall):
    result = cli("preflight", stall.url, OWN, "--price", "0.01", "--json").json
    hashes = ("requestSha256", "evidenceId", "challengeSha256", "bodySha256")
    assert all(re.fullmatch("[0-9a-f]{64}", result[name]) for name in hashes)
    assert (result["options"][0]["displayPrice"], result["usage"]["requests"]) == ("0.01", 1)
    result = cli("check", stall.url, OWN, "--claimed-price", "0.01", "--json").json
    assert result["payment"]["amount"] == {"atomic": "10000", "usd": "0.01"}
    assert (result["reason_code"], result["history"]["observations"]) == ("price_ok", 2)


def test_a_body_is_posted_only_when_given(cli, stall, tmp_path):
    (tmp_path / "body").write_text('{"q": 1}')
    cli("preflight", stall.url, OWN, "-d", f"@{tmp_path / 'body'}")
    cli("check", stall.url, OWN, "-X", "post")
    cli("preflight", stall.url, OWN, "-X", "HEAD")
    sent = [(request.command, request.body) for request in stall.requests]
    assert sent == [("POST", b'{"q": 1}'), ("POST", b"{}"), ("HEAD", b"")]


def test_the_config_gives_the_assets_and_the_store(cli, stall, tmp_path):
    token = "0x" + "c3" * 20
    (tmp_path / "config.toml").write_text(
        f'store = "mine.db"\n[[policy.assets]]\nnetwork = "base"\naddress = "{token}"\n'
        'symbol = "X"\ndecimals = 6\neip712_name = "USD Coin"\neip712_version = "2"'
    )
    url = stall.sell("/a", option(asset=token))
    assert cli("check", url, OWN).code == 1
    assert cli("check", url, OWN, "--config", tmp_path / "config.toml").code == 0
    assert (tmp_path / "mine.db").exists()


@pytest.mark.parametrize("field", ["scheme", "network", "asset", "payTo", "amount"])
def test_a_sellers_escapes_and_markup_print_as_text(cli, stall, tmp_path, field):
    url = stall.sell("/a", option() | {field: HOSTILE})
    page, xml = tmp_path / "page.json", tmp_path / "junit.xml"
    items = [{"resource": url, "accepts": [option()]}, {"resource": f"https://{HOSTILE}"}]
    page.write_text(json.dumps({"items": items}))
    for arguments in (("preflight", url), ("check", url), ("scan", page, "--junit", xml)):
        out = cli(*arguments, OWN).out
        assert r"\x1b[2J\x07[bold red]<b>&\u202e\nPASS" in out
        assert all(line.isprintable() and not line.startswith("PASS") for line in out.split("\n"))
        assert cli(*arguments, OWN, "--json").json["verdict"] not in ("PASS", "pay")
    assert len(ElementTree.parse(xml).findall("testsuite/testcase/failure")) == 2


def test_ctrl_c_prints_the_results_so_far(stall, tmp_path):
    reached, release = threading.Event(), threading.Event()
    stall.routes["/stuck"] = lambda handler: reached.set() or (release.wait(60) and None)
    urls = tmp_path / "urls"
    urls.write_text("\n".join(f"{stall.url}/{path}" for path in ("a", "b", "stuck", "c")))
    command = [sys.executable, "-m", "guard402_cli", "scan", urls, OWN, "--json", "--per-origin=1"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
    ) as process:
        assert reached.wait(60)
        process.send_signal(signal.SIGINT)
        summary = json.load(process.stdout)["summary"]
    release.set()
    assert (process.returncode, summary["scanned"], summary["interrupted"]) == (130, 2, True)


def test_rules_lists_and_explains_every_slug(cli):
    slugs = [entry["slug"] for entry in cli("rules", "--json").json["rules"]]
    assert len(slugs) == len(set(slugs))
    assert {
        *(rule.RULE.slug for rule in all_rules(SCHEMES)),
        *reasons.REASONS,
        "ssrf_blocked",
    } <= set(slugs)
    listing = cli("rules").out
    assert all(f"\n{slug} " in listing for slug in slugs)
    assert "Fix: Approve the new price" in cli("rules", "Price_Rise").out
    missed = cli("rules", "eip721-domain")
    assert (missed.code, "eip712-domain" in missed.err) == (2, True)


def test_the_rules_page_is_current(cli):
    page = (Path(__file__).parents[2] / "docs/reference/rules.md").read_text("utf-8")
    assert page == cli("rules", "--markdown").out, (
        "Run: guard402 rules --markdown > docs/reference/rules.md"
    )


@pytest.mark.parametrize(
    ("setting", "rule"),
    [
        ('per_payment = "0.001"', "price-cap"),
        ('per_day = "0.001"', "budget"),
        ('deny_hosts = ["127.0.0.1"]', "host-denied"),
        ('networks = ["polygon"]', "network-denied"),
        ("require_agent = true", None),
    ],
)
def test_check_says_when_the_users_own_policy_would_refuse(cli, stall, tmp_path, setting, rule):
    (tmp_path / "config.toml").write_text(f"[policy]\n{setting}")
    line = "check", stall.url, OWN, "--config", tmp_path / "config.toml"
    outcome = cli(*line)
    assert (outcome.code, "own policy would refuse" in outcome.out) == (0, rule is not None)
    assert (cli(*line, "--json").json["policy_refusal"] or {}).get("rule") == rule


def test_a_probe_that_we_refused_or_misdirected_leaves_the_reputation_alone(cli, stall, tmp_path):
    def reputation():
        return cli("history", "--json").json["sellers"][0]["reputation"]

    cli("check", stall.url, OWN)
    before = reputation()
    listed = {"resource": stall.answer("/listed", 404), "method": "POST"}
    (tmp_path / "page").write_text(json.dumps({"items": [listed]}))
    cli("check", stall.url)
    cli("check", stall.answer("/post-only", 405), OWN)
    cli("scan", tmp_path / "page", OWN)
    assert reputation() == before
