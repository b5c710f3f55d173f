"""Without the secret, or from another origin or host name, nothing is read or changed."""

import logging

import pytest

from guard402.serving.console.actions import ACTIONS
from guard402.serving.console.views import VIEWS
from tests.console.visitors import hold_a_rise


@pytest.fixture
def try_everything(guard, console):
    """Asks for every view and action with changed headers. Gives the statuses that came back."""
    hold_a_rise(guard, agent="scout")
    guard.agent("idle").freeze()
    actions = ["/actions/freeze", "/actions/unfreeze", "/actions/unfreeze-agent?agent=idle"]
    actions += console.buttons("held", "(?:approve|deny)") + console.buttons(
        "agents", "freeze-agent"
    )
    assert {path.split("/")[2].partition("?")[0] for path in actions} == set(ACTIONS)

    def attempt(changes, views=VIEWS):
        requests = [console.build_request("GET", f"/views/{name}") for name in views]
        requests += [console.build_request("POST", path) for path in actions]
        statuses = set()
        for request in requests:
            for name, value in changes.items():
                request.headers.pop(name, None) if value is None else request.headers.update(
                    {name: value}
                )
            request.headers.encoding = "utf-8"
            answer = console.send(request)
            statuses.add(answer.status_code)
            assert "scout" not in answer.text and "shop.test" not in answer.text
            assert not any(name.startswith("access-control") for name in answer.headers)
            assert not guard.frozen
        assert len(guard.holds()) == 1
        assert guard.agent("idle").frozen and not guard.agent("scout").frozen
        return statuses

    return attempt


def test_a_missing_or_wrong_secret_gets_nothing(console, try_everything):
    secret = console.secret
    for wrong in (None, "", secret[:-1], f"{secret}0", secret.upper(), "é".encode()):
        assert try_everything({"Guard402-Console": wrong}) == {401}
    elsewhere = {"Cookie": f"secret={secret}", "Authorization": f"Bearer {secret}"}
    assert try_everything({"Guard402-Console": None} | elsewhere) == {401}


def test_another_origin_gets_nothing_even_with_the_secret(console, try_everything):
    own = console.origin
    others = ["https://other.test", "null", "", "http://127.0.0.1", f"{own}0", f"{own}.other.test"]
    for origin in [*others, own.replace("http", "https"), own.replace("127.0.0.1", "localhost")]:
        assert try_everything({"Origin": origin}) == {403}


def test_a_change_needs_an_origin_and_a_post(guard, console, try_everything):
    assert try_everything({"Origin": None}, views=()) == {403}
    for method in ("GET", "HEAD", "PUT", "OPTIONS"):
        assert console.request(method, "/actions/freeze").status_code == 405
    assert not guard.frozen


def test_another_host_name_gets_nothing_even_from_its_own_origin(console, try_everything):
    port = console.base_url.port
    for host in (f"other.test:{port}", "localhost.other.test", f"127.0.0.1.other.test:{port}"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert try_everything(headers) == {403}
        assert console.get("/", headers=headers).status_code == 403


@pytest.mark.parametrize("host", ["localhost:9000", "127.0.0.1:9000", "[::1]:9000", "localhost"])
def test_a_forwarded_port_works(guard, console, host):
    headers = {"Host": host, "Origin": f"http://{host}"}
    assert console.post("/actions/freeze", headers=headers).status_code == 200
    assert guard.frozen


def test_the_page_and_its_files_need_no_secret_and_hold_nothing(guard, console):
    hold_a_rise(guard, agent="scout")
    secret = console.headers.pop("Guard402-Console")
    for path in ("/", "/console.css", "/console.js", "/icon.svg"):
        text = console.get(path).raise_for_status().text
        assert secret not in text and "scout" not in text


def test_every_answer_bars_framing_other_sources_and_caches(console):
    refused = console.get("/views/held", headers={"Guard402-Console": ""})
    for answer in (console.get("/"), console.get("/views/held"), console.get("/nowhere"), refused):
        policy = dict(
            part.split(" ", 1) for part in answer.headers["content-security-policy"].split("; ")
        )
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'"}
        assert answer.headers["cache-control"] == "no-store"
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert "set-cookie" not in answer.headers


def test_the_secret_is_in_no_log(console, caplog):
    caplog.set_level(logging.DEBUG)
    console.view("held")
    console.post("/actions/freeze")
    assert caplog.text and console.secret not in caplog.text
