"""`pay` is held to curl itself: the same flags must give a seller the same request."""

import re
import secrets
import subprocess
import threading
from pathlib import Path

import httpx
import pytest

from guard402.testing import SandboxSeller
from guard402.testing.serving import on_loopback
from tests.cli.processes import run_process
from tests.rig.programs import require


@pytest.fixture
def seller(monkeypatch, tmp_path):
    def content(request):
        seller.bought.append(request)
        if request.url.path == "/slow":
            seller.may_answer.wait(60)
        status = 500 if request.url.path == "/broken" else 200
        return httpx.Response(status, text="content", headers={"x-mark": "1"})

    monkeypatch.setenv("GUARD402_EVM_KEY", secrets.token_hex(32))
    monkeypatch.chdir(tmp_path)
    Path("note.txt").write_text("a b&c=é")
    Path("body.json").write_text('{"a": 1}')
    seller = SandboxSeller(content=content)
    seller.bought, seller.may_answer = [], threading.Event()
    with seller.serve() as seller.url:
        yield seller
        seller.may_answer.set()


def essence(request):
    kind = request.headers.get("content-type", "")
    boundary = kind.partition("boundary=")[2] or "none"
    named = [request.headers.get(name) for name in ("authorization", "accept", "x-key")]
    body = request.content.replace(boundary.encode(), b"")
    # curl's releases differ on the case of an escape.
    query = re.sub(b"%..", lambda escape: escape[0].upper(), request.url.query)
    return request.method, query, kind.replace(boundary, ""), body, named


@pytest.mark.parametrize(
    "flags",
    [
        ["--json", '{"q": "tides"}'],
        ["--json", "@body.json", "-H", "Accept: text/plain"],
        ["--json", "[1,", "--json", "[2]]", "-XPUT"],
        ["--data-raw", "@x", "-u", "me:p:w"],
        ["--data-raw", "a", "-d", "b", "--data-binary", "@note.txt", "--data-raw", "c"],
        ["--data-urlencode", "q=a b&c=é~", "--data-urlencode", "=x=y", "--data-urlencode", "é/"],
        ["--data-urlencode", "n@note.txt", "--data-urlencode", "@note.txt"],
        ["-G", "-d", "a=1", "--data-urlencode", "q=x y&z"],
        ["-GXPOST", "-d", "a=1"],
        ["-F", "a=1", "-F", "f=@note.txt", "-F", 'b="x y"'],
        ["-F", "f=@note.txt;type=a/b;filename=other", "-F", "t=<body.json;type=text/x"],
        ["-F", 'f=@"note.txt"', "-H", "Content-Type: multipart/form-data"],
        ["-u", "me:", "-H", "Authorization: Bearer k", "-sSLf", "--compressed", "-H", "X-Key: 1"],
    ],
    ids=" ".join,
)
def test_the_seller_gets_what_curl_would_send(cli, seller, flags):
    url = f"{seller.url}/data?first=1"
    assert cli("pay", *flags, "--url", url).out == "content"
    [paid] = seller.bought
    assert essence(paid) == essence(sent_by_curl(flags))


def sent_by_curl(flags):
    seen = []
    with on_loopback(lambda request: seen.append(request) or httpx.Response(200)) as url:
        subprocess.run([require("curl"), "-qsS", *flags, f"{url}/data?first=1"], check=True)
    return seen[0]


def test_json_with_no_body_after_it_still_prints_json(cli, seller):
    assert cli("pay", "--json", seller.url).json["body"] == "content"
    assert cli("pay", "curl", seller.url, '--json={"a":1}', "--json").json["body"] == "content"
    assert [request.content for request in seller.bought] == [b"", b'{"a":1}']
    failed = cli("pay", "nowhere", "--json", "{}")
    assert (failed.code, failed.out) == (2, "")


def test_the_user_agent_is_sent(cli, seller):
    cli("pay", seller.url, "-A", "scout/1")
    assert seller.bought[0].headers["user-agent"] == "scout/1"


def test_include_puts_the_head_first(cli, seller):
    head, _, body = cli("pay", "-i", seller.url).out.partition("\r\n\r\n")
    assert (head.split("\r\n")[0][-6:], "\r\nx-mark: 1" in head, body) == (
        "200 OK",
        True,
        "content",
    )
    cli("pay", "-i", seller.url, "-o", "saved")
    assert re.fullmatch(rb"HTTP/1.*\r\n\r\ncontent", Path("saved").read_bytes(), re.DOTALL)


def test_silent_hides_the_cost_of_a_success_and_never_an_error(cli, seller):
    assert cli("pay", "-s", seller.url) == (0, "content", "")
    failed = cli("pay", "-sf", f"{seller.url}/broken")
    assert (failed.code, failed.out, "answered 500" in failed.err) == (4, "", True)


def test_max_time_ends_a_paid_call_and_the_repeat_is_the_same_purchase(seller):
    late = run_process("pay", f"{seller.url}/slow", "-m", "3", "--timeout", "60")
    assert (late.returncode, b"-m allows" in late.stderr) == (4, True)
    seller.may_answer.set()
    run_process("pay", f"{seller.url}/slow", "-m", "60")
    assert (seller.payments_received, len(seller.charges)) == (2, 1)


@pytest.mark.parametrize("flag", ["-k", "--http2", "-sv", "--cookie=a"])
def test_any_other_flag_points_to_run(cli, seller, flag):
    refused = cli("pay", seller.url, flag)
    assert (refused.code, "guard402 run -- curl" in refused.err, seller.bought) == (2, True, [])


@pytest.mark.parametrize(
    "flags",
    [
        ["-u", "SECRET"],
        ["-F", "x"],
        ["-F", "a=1", "-d", "b"],
        ["-GF", "a=1"],
        ["-m", "0"],
        ["--url", "x"],
    ],
)
def test_a_misused_flag_fails_before_paying(cli, seller, flags):
    refused = cli("pay", seller.url, *flags)
    assert (refused.code, seller.payments_received, "SECRET" in refused.err) == (2, 0, False)
