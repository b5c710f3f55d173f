import json
import logging
import socket
import subprocess
import sys
import threading
import time

import pytest

from guard402 import Alert, Guard, GuardError
from guard402.alerts import outbox, sinks
from guard402.alerts.dispatch import Dispatcher
from guard402.alerts.settings import AlertSinks
from guard402.model import limits
from tests import stalls
from tests.shop import URL, option

stall = stalls.stall

ALERT = Alert("price-change", "GET https://shop.test/data", "it moved")


def received(stall):
    return [json.loads(request.body) for request in stall.requests]


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_configs_sinks_get_a_held_payment_with_its_grades(home, stall, shop, caplog):
    caplog.set_level(logging.DEBUG)
    home.mkdir()
    hook = stall.answer("/s3cret", 200)
    (home / "config.toml").write_text(f'[alerts]\nfile = "log/a.jsonl"\nwebhook = "{hook}"\n')
    with Guard.from_config(check_only=True) as guard:
        shop.client(guard).get(URL)
        shop.sell(option(20_000))
        shop.refusal(guard)
    until(lambda: stall.requests and (home / "log/a.jsonl").exists())
    line, (message,) = json.loads((home / "log/a.jsonl").read_text()), received(stall)
    assert (line["code"], line["fields"]["amount"]) == ("price-rise", "CHANGED")
    assert message["alert"] == line and f"guard402 approve {line['hold_id']}" in message["text"]
    assert "price-rise" in caplog.text
    assert "s3cret" not in caplog.text + repr(AlertSinks(webhook=hook))


def test_a_stuck_webhook_and_an_unwritable_file_do_not_hold_up_a_payment(
    make_guard, stall, shop, tmp_path, caplog
):
    release = threading.Event()
    stall.routes["/hook"] = lambda _: release.wait(20) and (200, {}, b"")
    guard = make_guard(alerts=AlertSinks(webhook=f"{stall.url}/hook", file=tmp_path))
    for amount in (3, 2, 1):
        shop.sell(option(amount))
        assert shop.client(guard).get(URL).text == "content"
    until(lambda: stall.requests and "did not reach the file" in caplog.text)
    assert len(stall.requests) == 1  # All three are paid, and the first alert still hangs.
    release.set()
    until(lambda: len(stall.requests) == 2)


@pytest.mark.parametrize(("statuses", "posts"), [([503, 429, 200], 3), ([404], 1), ([302], 1)])
def test_only_a_passing_failure_is_tried_again(stall, monkeypatch, caplog, statuses, posts):
    monkeypatch.setattr(sinks, "_RETRY_PAUSES", (0, 0))
    stall.routes["/s3cret"] = lambda _: (statuses[len(stall.requests) - 1], {}, b"")
    dispatch = Dispatcher(None, AlertSinks(webhook=f"{stall.url}/s3cret", log=False))
    dispatch(ALERT)
    dispatch._webhook.wait(20)
    assert len(stall.requests) == posts
    assert ("it moved" in caplog.text) == (statuses[-1] != 200)
    assert "s3cret" not in caplog.text


def test_a_dead_webhook_is_logged_without_its_url(monkeypatch, caplog):
    monkeypatch.setattr(sinks, "_RETRY_PAUSES", (0, 0))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hook = f"http://127.0.0.1:{closed.getsockname()[1]}/s3cret"
        Dispatcher(None, AlertSinks(webhook=hook))(ALERT)
        until(lambda: "did not reach the webhook (it could not be reached)" in caplog.text)
    assert "s3cret" not in caplog.text


def test_a_full_queue_drops_the_oldest_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(limits, "QUEUED_ALERTS", 3)
    release, got = threading.Event(), []
    box = outbox.Outbox("test", lambda alert: (got.append(alert.message), release.wait(20)))
    for number in "0123456":
        box.put(Alert("code", "endpoint", number))
        until(lambda: got)
    release.set()
    box.wait(20)
    assert "".join(got) == "0456" and "missed 3 alerts" in caplog.text


SHORT_LIVED = """
import multiprocessing, sys, time
from guard402 import Alert
from guard402.alerts import outbox
from guard402.alerts.dispatch import Dispatcher
from guard402.alerts.settings import AlertSinks

from guard402.model import limits
limits.ALERT_EXIT_SECONDS = float(sys.argv[2])
dispatch = Dispatcher(None, AlertSinks(webhook=sys.argv[1]))
dispatch(Alert("code", "endpoint", "before"))
time.sleep(0.005)  # so that the fork comes while the sink's thread is setting up TLS
child = multiprocessing.get_context("fork").Process(
    target=dispatch, args=[Alert("code", "endpoint", "child")]
)
child.start()
child.join()
dispatch(Alert("code", "endpoint", "after"))
"""


def test_a_short_lived_process_and_its_forked_child_deliver_each_alert_once(stall):
    stall.routes["/hook"] = lambda _: time.sleep(0.2) or (200, {}, b"")
    subprocess.run([sys.executable, "-c", SHORT_LIVED, f"{stall.url}/hook", "20"], check=True)
    assert sorted(m["alert"]["message"] for m in received(stall)) == ["after", "before", "child"]


def test_a_stuck_sink_does_not_keep_a_process_alive():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hook = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        done = subprocess.run([sys.executable, "-c", SHORT_LIVED, hook, "0.1"], capture_output=True)
    assert done.returncode == 0 and b"stopped waiting for the alert webhook" in done.stderr


def test_hostile_text_stays_text_in_slack():
    hostile = "<!channel> <https://evil.test|pay> *now* &amp;\n\x1b" + "x" * 5000
    message = sinks.slack_message(Alert("code", "endpoint", hostile))
    (block,) = message["blocks"]
    assert block["text"] == {"type": "plain_text", "text": message["text"], "emoji": False}
    assert (
        "&lt;!channel&gt; &lt;https://evil.test|pay&gt; *now* &amp;amp;\\n\\x1b" in message["text"]
    )
    assert len(message["text"]) <= 3000 and message["mrkdwn"] is False


@pytest.mark.parametrize(
    "line", ['webhook = "hooks.test/s3cret"', 'file = "https://a.test/s3cret"']
)
def test_a_bad_sink_is_an_error_that_keeps_the_secret(home, line):
    home.mkdir()
    (home / "config.toml").write_text(f"[alerts]\n{line}\n")
    with pytest.raises(GuardError, match="It must be") as error:
        Guard.from_config()
    assert "s3cret" not in str(error.value)
