"""What each sink is sent, and `guard402 alerts --test`."""

import json
import logging
import socket
from datetime import UTC, datetime

import pytest

from guard402 import Alert, AlertSinks, Guard, GuardError
from guard402.alerts.bodies import format_for
from guard402.alerts.sinks import Webhook
from guard402.store.alerts import Message
from tests.alerts.receivers import SERVICES, until
from tests.shop import URL, option

HOSTILE = (
    "<!channel> @everyone <@1> <at>Ann</at> <https://evil.test|pay> [pay](https://evil.test) *now*"
    " &amp; ``` {{{DATE(2020-01-01T00:00:00Z)}}\n\x1b\ud800"
)


def test_the_configs_sinks_get_a_held_payment_with_its_grades(home, configure, hook, shop, caplog):
    caplog.set_level(logging.DEBUG)
    configure(file="log/a.jsonl", webhook=hook.url)
    file = home / "log/a.jsonl"
    with Guard.from_config(check_only=True) as guard:
        shop.client(guard).get(URL)
        shop.sell(option(20_000))
        shop.refusal(guard)
        until(lambda: hook.taken and file.exists() and file.read_text())
    line, (message,) = json.loads(file.read_text()), hook.taken
    assert (line["code"], line["fields"]["amount"]) == ("price-rise", "CHANGED")
    assert message["alert"] == line and f"guard402 approve {line['hold_id']}" in message["text"]
    assert "price-rise" in caplog.text
    assert "s3cret" not in caplog.text + repr(AlertSinks(webhook=hook.url))


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize(
    "filler", ["", "&" * 5000, "x&" * 999, "😀" * 5000, "`{" * 5000], ids=lambda text: text[:2]
)
def test_a_sellers_text_stays_text_and_fits(hook, service, filler):
    alert = Alert("code", "endpoint", HOSTILE + filler, "Do this.", hold_id="d_1")
    Webhook(hook.url, service).deliver(Message.of(alert))
    shown = SERVICES[service](*hook.taken)
    assert shown.startswith("guard402: endpoint: <!channel> @everyone <@1> <at>Ann</at> <https")
    assert "*now* &amp; " in shown and r"\n\x1b\ud800" in shown
    assert shown.endswith("guard402 approve d_1 Do this.") and ("…" in shown) == bool(filler)


@pytest.mark.parametrize(
    ("host", "service"),
    [
        ("hooks.slack.com", "slack"),
        ("Discord.com.", "discord"),
        ("canary.discordapp.com", "discord"),
        ("default0a.1b.environment.api.powerplatform.com", "teams"),
        ("prod-07.westus.logic.azure.com", "teams"),
        ("notdiscord.com", "slack"),
        ("discord.com.example", "slack"),
    ],
)
def test_the_host_chooses_the_body(host, service):
    assert format_for(host) == service


def test_discord_is_asked_to_confirm_at_its_own_endpoint(stall, hook):
    url = f"{hook.url}/slack?thread_id=7&wait=false"
    Webhook(url, "discord").deliver(Message.of(Alert("code", "endpoint", "text")))
    assert [request.path for request in stall.requests] == ["/s3cret?thread_id=7&wait=true"]


def test_a_teams_workflow_can_still_read_what_release_0_1_0_sent(hook):
    Webhook(hook.url, "teams").deliver(Message.of(Alert("code", "endpoint", "<b>")))
    (body,) = hook.taken
    assert SERVICES["slack"](body) == SERVICES["teams"](body) == "guard402: endpoint: <b> (code)."
    assert body["alert"]["message"] == "<b>"


def test_a_late_alert_says_when_it_was_raised(hook):
    alert = Alert("code", "endpoint", "text", at=datetime(2020, 1, 2, tzinfo=UTC))
    Webhook(hook.url, None).deliver(Message.of(alert))
    assert hook.taken[0]["text"].startswith("guard402, at 2020-01-02T00:00:00Z: endpoint")


@pytest.mark.parametrize(
    "setting",
    [{"webhook": "hooks.test/s3cret"}, {"file": "https://a.test/s3cret"}, {"webhook_format": "x"}],
)
def test_a_bad_sink_is_an_error_that_keeps_the_secret(configure, setting):
    configure(**setting)
    with pytest.raises(GuardError, match=r"must be|should be 'slack'") as error:
        Guard.from_config()
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("service", SERVICES)
def test_a_test_reaches_each_sink_every_time(cli, configure, hook, home, service):
    configure(webhook=hook.url, webhook_format=f" {service.title()}", file="a.jsonl")
    for _ in range(2):
        assert cli("alerts", "--test")[:2] == (0, "file: sent.\nwebhook: sent.\n")
    assert ["alert-test" in SERVICES[service](body) for body in hook.taken] == [True, True]
    assert (home / "a.jsonl").read_text().count('"alert-test"') == 2


@pytest.mark.parametrize(
    ("status", "advice"), [(400, "webhook_format"), (404, "revoked"), (503, "later")]
)
def test_a_failed_test_says_what_to_do(cli, configure, hook, status, advice):
    configure(webhook=hook.url, file="a.jsonl")
    hook.answer = status
    outcome = cli("alerts", "--test", "--json")
    file, webhook = outcome.json["sinks"]
    assert (outcome.code, file["sent"], webhook["problem"]) == (1, True, f"it answered {status}")
    assert advice in webhook["fix"] and "s3cret" not in outcome.out + outcome.err
    assert len(hook.tried) == 1 and cli("alerts").out == "No alerts.\n"


def test_a_test_of_nothing_or_of_dead_sinks_fails(cli, configure, home):
    outcome = cli("alerts", "--test")
    assert outcome.code == 2 and "under [alerts]" in outcome.err
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        configure(webhook=f"http://127.0.0.1:{closed.getsockname()[1]}/s3cret", file=str(home))
        code, out, _ = cli("alerts", "--test")
    assert code == 1 and "Is a directory" in out and "could not be reached" in out
    assert "s3cret" not in out
