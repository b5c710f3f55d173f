"""`guard402 console` and `guard402 demo --console`, as real processes."""

import re
import signal
import socket

import httpx
import pytest

from guard402.testing.serving import on_loopback
from tests.console.visitors import Visitor, console_process, hold_a_rise
from tests.gateway.rig import WAYS, Gateway
from tests.rig.waiting import wait_until


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_prints_one_line_needs_no_key_and_stops_cleanly(guard, home, stop):
    hold_a_rise(guard)
    (home / "config.toml").write_text('keystore = "missing.json"\n')
    with console_process("console") as (process, ready), Visitor(ready["console"]) as console:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/#secret=[0-9a-f]{48}", console.url)
        console.post(*console.buttons("held", "approve")).raise_for_status()
        process.send_signal(stop)  # The visitor's connection is still open.
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
    assert guard.holds() == []


def test_it_follows_the_config(home):
    home.mkdir()
    (home / "config.toml").write_text('[policy]\nper_day = "2"\n')
    with console_process("console") as (_, ready), Visitor(ready["console"]) as console:
        assert "of $2.00" in console.words("spend")
        (home / "config.toml").write_text('[policy]\nper_day = "3"\n')
        assert "of $3.00" in console.words("spend")


def test_a_port_in_use_and_a_bad_store_are_named(cli, home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        outcome = cli("console", "--port", port)
    assert outcome.code == 2 and f"cannot listen on port {port}" in outcome.err
    assert cli("console", "--port", 65_536).code == 2
    (home / "config.toml").write_text('store = "config.toml"\n')
    assert cli("console", "--json").json["error"]["code"] == "store_unavailable"


def test_a_missing_extra_says_what_to_install(cli, monkeypatch):
    monkeypatch.setattr("guard402.model.errors.find_spec", lambda module: None)
    for line in (["console"], ["demo", "--console"]):
        outcome = cli(*line)
        assert outcome.code == 2 and 'pip install "guard402[serve]"' in outcome.err


def test_serve_has_a_console_that_its_gateway_never_reaches(guard):
    with (
        console_process("serve", "--port", 0, "--allow-private") as (process, ready),
        Visitor(ready["console"]) as console,
        Gateway(ready["gateway"], ready["ca"], guard) as gateway,
        on_loopback(lambda request: httpx.Response(200)) as other,
    ):
        for way in WAYS:
            agent = gateway.client(way, headers={"Guard402-Console": console.secret})
            assert agent.get(other).status_code == 200
            for origin in (console.origin, console.origin.replace("127.0.0.1", "localhost")):
                answer = agent.get(f"{origin}/views/agents")
                assert answer.status_code == 403 and "own ports" in answer.text
        assert "scout" in console.words("agents")
    assert process.returncode == 0


def test_the_demo_is_filled_and_leaves_nothing_behind(home, tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    with (
        console_process("demo", "--console") as (process, ready),
        Visitor(ready["console"]) as demo,
    ):
        for rule in ("price-rise", "payee-change", "approve-above"):
            assert rule in demo.words("held")
        assert demo.figure("spend", "not-delivered") == "$0.08"
        assert demo.view("spend").count('<rect class="settled"') > 20
        assert "rates.example never paid" in demo.words("sellers")
        assert '<svg class="payee"' in demo.view("seller", host="rates.example")
        assert "old-crawler frozen" in demo.words("agents")
        demo.post(demo.buttons("held", "approve")[-1]).raise_for_status()
        wait_until(lambda: "video.example 1 $0.75" in demo.words("spend"))
    assert process.returncode == 0
    assert not home.exists() and list((tmp_path / "tmp").iterdir()) == []
