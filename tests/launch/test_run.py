"""`guard402 run` from the shell: what it pays, what it refuses, and what it says at the end."""

import json
import os
import re
import shlex
import signal
import subprocess
from decimal import Decimal

import httpx
import pytest
from cryptography import x509
from fastapi import FastAPI, Response

from guard402.testing import SandboxSeller
from tests.cli.processes import COMMAND
from tests.gateway.rig import PATIENCE
from tests.rig.programs import require
from tests.rig.serving import serve
from tests.rig.waiting import wait_until

KEY = "42" * 32
STATUS = "curl -s -o /dev/null -w '%{http_code} '"


@pytest.fixture
def run(monkeypatch, home):
    """run(script, *flags, **environment): a shell script under a real `guard402 run`."""
    require("curl")
    monkeypatch.setenv("GUARD402_EVM_KEY", KEY)
    home.mkdir()

    def run(script, *flags, **environment):
        line = [*COMMAND, "run", *map(str, flags), "sh", "-c", script]
        return subprocess.run(line, env=os.environ | environment, capture_output=True, text=True)

    return run


@pytest.fixture
def seller():
    seller = SandboxSeller()
    with seller.serve() as seller.url:
        yield seller


def summary_of(done):
    return json.loads(done.stderr.splitlines()[-1])


def test_a_loop_stops_at_the_budget_and_the_next_run_has_its_own(run, seller, cli):
    loop = f"for n in 1 2 3 4 5; do {STATUS} {seller.url}/$n; done; exit 9"
    done = run(loop, "--budget", "0.025", "--allow-private")
    assert (done.returncode, done.stdout) == (9, "200 200 402 402 402 ")
    run_id = re.search(
        r"guard402: (\S+) spent \$0.02 in 2 payments. \$0.005 of its budget is left.\n"
        rf"  Refused 3 times, first: GET {seller.url}/3: .* \(budget\).\n",
        done.stderr,
    )[1]
    assert len(cli("payments", "--run", run_id, "--json").json["payments"]) == 2
    assert run(loop, "--budget", "0.01", "--allow-private").stdout == "200 402 402 402 402 "
    assert run(loop, "--allow-private", GUARD402_RUN=run_id).stdout == "402 " * 5
    assert seller.charged == Decimal("0.03")


def test_no_way_in_spends_past_the_budget(run, plain_site):
    url, token = f"{plain_site.url}/paid", '-H "Guard402-Token: $GUARD402_TOKEN"'
    direct = f"{STATUS} --noproxy 127.0.0.1 {token} $GUARD402_GATEWAY"
    call = {"name": "fetch", "arguments": {"url": url}}
    tool = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    script = f"""
        for n in 1 2 3 4 5 6 7 8; do curl -so /dev/null {url}?$n & done; wait
        {STATUS} {url} -H "Guard402-Run: another"
        {STATUS} {url} -H "Guard402-Run: another" --proxytunnel
        {STATUS} {url} -H "Guard402-Run;" -H "Guard402-Run: another"
        {STATUS} {url} -H "Guard402-Task: another"
        {direct}/{url}
        {direct}/mcp --json '{tool}'
    """
    done = run(script, "--budget", "0.03", "--allow-private", "--json")
    assert (done.stdout, plain_site.charges) == ("400 400 402 402 402 404 ", 3)
    assert (summary_of(done)["payments"], summary_of(done)["remaining"]) == (3, "0.00")


@pytest.fixture
def leave_behind(run, plain_site, tmp_path):
    """leave_behind(script): a `run` whose command ends once its script has reached the seller."""
    started = []

    def start(script):
        script = f"({script}) 2>/dev/null & read line; exit 9"
        line = [*COMMAND, "run", "--allow-private", "sh", "-c", script]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(process := subprocess.Popen(line, text=True, **pipes))
        wait_until(lambda: plain_site.visits)
        print(file=process.stdin, flush=True)
        assert "still open" in process.stderr.readline()
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def test_a_process_that_is_left_behind_ends_its_purchase_and_makes_no_other(
    leave_behind, plain_site
):
    slow = plain_site.sell("/slow", lambda visit: plain_site.wait() or visit.answer(b"paid"))
    process = leave_behind(f"{STATUS} {slow}; {STATUS} {plain_site.url}/paid")
    plain_site.released.set()
    printed, summary = process.communicate(timeout=PATIENCE)
    assert (process.returncode, printed, plain_site.charges) == (9, "200 000 ", 1)
    assert "spent $0.01 in 1 payment." in summary and "Undelivered" not in summary


def test_ctrl_c_ends_the_wait_for_a_process_that_is_left_behind(leave_behind, plain_site):
    slow = plain_site.sell("/slow", lambda visit: plain_site.wait())
    process = leave_behind(f"{STATUS} {slow}")
    wait_until(lambda: plain_site.payments)
    process.send_signal(signal.SIGINT)
    printed, summary = process.communicate(timeout=15)  # Left alone, it would wait for 25 s.
    assert (process.returncode, printed) == (9, "000 ")
    assert "spent $0.01 in 1 payment." in summary and "Undelivered: 1 payment" in summary


def test_the_json_has_a_line_of_its_own(run):
    assert summary_of(run("printf unfinished >&2; exit 9", "--json"))["exit_code"] == 9


def test_the_summary_leaves_out_another_agents_run_of_the_same_name(run, seller):
    line = f"{STATUS} {seller.url}", "--allow-private", "--json", "--run", "job", "--budget", "1"
    summaries = [summary_of(run(*line, *agent)) for agent in (["--agent", "scout"], [])]
    assert [(each["payments"], each["remaining"]) for each in summaries] == [(1, "0.99")] * 2


def test_a_rejection_is_explained_and_a_job_at_work_is_not_undelivered(run, plain_site):
    job = plain_site.sell("/job", lambda visit: visit.answer(b"{}", 202))
    short = plain_site.sell("/", lambda visit: visit.answer(b'{"error":"insufficient_funds"}', 402))
    done = run(f"{STATUS} {job}; {STATUS} {short}", "--allow-private")
    assert re.search(r"Undelivered: 1 payment .*\n.*insufficient_funds", done.stderr), done.stderr


def test_the_command_that_it_prints_approves_a_hold_for_the_next_run(run, seller, cli, tmp_path):
    (config := tmp_path / "my config.toml").write_text('[policy]\napprove_above = "0.005"')
    line = f"{STATUS} {seller.url}", "--allow-private", "--config", config
    held = run(*line)
    assert held.stdout == "402 " and "spent nothing" in held.stderr
    advice = re.search(r"  Held: \$0.01 .*\n    To accept it: guard402 (.*)", held.stderr)[1]
    assert cli(*shlex.split(advice)).code == 0
    assert (run(*line).stdout, seller.charged) == ("200 ", Decimal("0.01"))


def test_a_lost_answer_is_reported_and_the_next_run_does_not_pay_again(run, seller):
    seller.lose_answers(status=502)
    lost = run(f"{STATUS} {seller.url}", "--allow-private")
    assert lost.stdout == "502 "
    assert "At risk: $0.01 " in lost.stderr and "Undelivered: 1 payment " in lost.stderr
    again = run(f"{STATUS} {seller.url}", "--allow-private")
    assert (again.stdout, seller.charged) == ("200 ", Decimal("0.01"))


def test_an_agent_keeps_its_limits_and_its_stored_token(run, seller, cli, home, make_gateway):
    stored = cli("agents", "add", "scout", "--per-day", "0.01", "--json").json["token"]
    by_prefix = f"{STATUS} --noproxy 127.0.0.1 $GUARD402_GATEWAY/{seller.url} -H"
    script = f"""
        {by_prefix} "Guard402-Token: {stored}"
        {by_prefix} "Guard402-Token: $GUARD402_TOKEN" -H "Guard402-Run: another"
        {by_prefix} "Guard402-Token: $GUARD402_TOKEN"
        {by_prefix} "Authorization: Bearer $GUARD402_TOKEN"
        printf $GUARD402_TOKEN
    """
    done = run(script, "--agent", "scout", "--budget", "5", "--allow-private", "--json")
    *statuses, token = done.stdout.split()
    assert statuses == ["401", "400", "200", "402"]
    summary = summary_of(done)
    assert (summary["agent"], summary["remaining"]) == ("scout", "4.99")
    assert [each["code"] for each in summary["refusals"]] == ["bad_token", "run_refused", "budget"]
    assert "$GUARD402_TOKEN" in summary["refusals"][0]["fix"]
    gateway = make_gateway()
    asked = [gateway.client(token=each).get("nowhere").status_code for each in (stored, token)]
    assert asked == [404, 401]
    assert not any(token.encode() in file.read_bytes() for file in home.iterdir())


def test_loopback_is_reached_directly_and_the_summary_says_that_nothing_came(run, seller):
    done = run(f"{STATUS} {seller.url}")
    assert (done.stdout, seller.payments_received) == ("402 ", 0)
    assert re.search(
        r"(?s)No request came through.*22\.21.*trust_env.*--allow-private", done.stderr
    )


def test_a_local_server_is_reached_at_the_address_that_it_prints(run, plain_site):
    assert run(f"curl -s http://0.0.0.0:{plain_site.port}").stdout == "free"


def test_a_private_address_is_refused_unless_it_is_allowed(run, seller):
    done = run(f"{STATUS} --noproxy '' {seller.url}")
    assert (done.stdout, seller.payments_received) == ("403 ", 0)
    assert "--allow-private" in done.stderr and "No request came" not in done.stderr


def test_the_command_gets_no_secret_and_keeps_its_own_flags(run, tmp_path):
    secrets = {"GUARD402_STORE": str(tmp_path / "db"), "GUARD402_PASSPHRASE": "open sesame"}
    line = [
        *COMMAND,
        "run",
        "sh",
        "-c",
        'echo "$@"; env',
        "sh",
        "--json",
        "--help",
        "--",
        "--budget",
    ]
    environment = os.environ | secrets | {"COPY": f"0x{KEY}"}
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.stdout.startswith("--json --help -- --budget\n")
    assert [text for text in (KEY, *secrets.values()) if text in done.stdout + done.stderr] == []
    assert "does not get COPY" in done.stderr and "spent nothing" in done.stderr


@pytest.mark.parametrize(
    "flags",
    [
        ["--budget", "lots"],
        ["--tunnel", "a/b"],
        ["--agent", ""],
        ["--bugdet", "2"],
        ["--json", "--config", "missing.toml"],
    ],
)
def test_a_mistake_starts_nothing_and_leaves_stdout_alone(flags, cli, tmp_path):
    outcome = cli("run", *flags, "--", "touch", tmp_path / "ran", "--json")
    assert (outcome.code, outcome.out, (tmp_path / "ran").exists()) == (2, "", False)
    assert outcome.err.startswith('{"error": {' if "--json" in flags else "guard402: ")


def test_an_unusable_store_stops_it_before_the_command(cli, tmp_path, monkeypatch):
    (tmp_path / "ledger").write_text("not a database" * 100)
    monkeypatch.setenv("GUARD402_STORE", str(tmp_path / "ledger"))
    assert cli("run", "touch", tmp_path / "ran").code == 3
    assert not (tmp_path / "ran").exists()


def test_a_store_that_is_lost_meanwhile_does_not_change_the_exit_code(run, home):
    require("sqlite3")
    done = run(f"sqlite3 {home}/ledger.sqlite3 'DROP TABLE payments'; exit 9")
    assert done.returncode == 9 and "guard402 payments --run run-" in done.stderr


@pytest.fixture
def site(seller_tls):
    """A free https site, which is also an empty git repository. Gives its port."""
    app = FastAPI()
    app.get("/{path:path}")(lambda path: Response())
    with serve(app, **seller_tls[1]) as url:
        yield httpx.URL(url).port


@pytest.mark.parametrize(
    ("config", "flags"), [("", ["--tunnel", "127.0.0.1"]), ('allow_hosts = ["localhost"]', [])]
)
def test_only_a_host_that_may_be_paid_is_decrypted(config, flags, run, site, seller_tls, home):
    (home / "config.toml").write_text(f"[policy]\n{config}")
    script = f"""
        for host in localhost 127.0.0.1; do
            curl -sSfv https://$host:{site}/ 2>&1 | grep issuer:
            git ls-remote https://$host:{site}/repository || exit
        done
        cat $SSL_CERT_FILE
    """
    require("git")
    done = run(script, "--allow-private", "--json", *flags, SSL_CERT_FILE=seller_tls[0])
    decrypted, tunnelled, bundle = done.stdout.split("\n", 2)
    assert done.returncode == 0 and "guard402 CA" in decrypted and "trustme" in tunnelled
    assert summary_of(done)["refusals"] == []
    extensions = x509.load_pem_x509_certificate(bundle.encode()).extensions
    limits = [each.value for each in extensions if isinstance(each.value, x509.NameConstraints)]
    permitted = [name.value for limit in limits for name in limit.permitted_subtrees]
    assert permitted == (["localhost"] if config else [])


@pytest.mark.parametrize("client", ["curl", "node"])
def test_a_program_that_keeps_its_own_roots_is_told_so(run, site, seller_tls, client):
    command = f"curl -s --cacert {seller_tls[0]}"
    if client == "node":
        command = f"NODE_EXTRA_CA_CERTS= {require('proxy-node')} -e 'fetch(process.argv[1])'"
    done = run(f"{command} https://127.0.0.1:{site}", "--allow-private")
    assert "--tunnel 127.0.0.1" in done.stderr and "No request came" not in done.stderr


def test_a_host_that_is_allowed_after_the_start_still_passes_unread(run, site, seller_tls, home):
    (config := home / "config.toml").write_text('[policy]\nallow_hosts = ["shop.test"]')
    script = f"echo [policy] > {config}; {STATUS} https://127.0.0.1:{site}"
    assert run(script, "--allow-private", SSL_CERT_FILE=seller_tls[0]).stdout == "200 "


def test_it_goes_out_through_the_proxy_that_the_user_had(run, plain_site, seller):
    """The site stands in for that proxy, and answers "free" to all."""
    done = run(f"curl -s {seller.url}/a", "--allow-private", HTTP_PROXY=plain_site.url)
    assert (done.stdout, plain_site.visits[0].path) == ("free", f"{seller.url}/a")
    assert "g402_" not in str(plain_site.visits[0].headers)
    assert plain_site.visits[0].headers["proxy-authorization"] is None


def test_the_command_cannot_follow_advice_that_is_for_its_operator(run, seller, cli):
    cli("pay", seller.url)
    seller.reprice("0.04")
    hold = cli("pay", seller.url, "--json").json["error"]["id"]
    lines = [f"approve {hold}", "approve --host 127.0.0.1", "forget 127.0.0.1", "freeze --off"]
    lines += ["agents add me", "console"]
    script = "; ".join(f"{shlex.join(COMMAND)} {line} --json" for line in lines)
    assert run(script).stdout.count('"code": "operator_only"') == len(lines)
    assert [held["id"] for held in cli("approve", "--json").json["holds"]] == [hold]
