import json
import textwrap

import pytest

from tests import stalls
from tests.cli.processes import run_process
from tests.shop import URL, challenge, encode, option

stall, no_network = stalls.stall, stalls.no_network

QUOTE = challenge(resource={"url": URL, "description": "Marées"})
HEADER = encode(QUOTE)
CURL = f"HTTP/2 402 \r\npayment-required: {HEADER}\r\ncontent-length: 2\r\n\r\n{{}}"
HOPS = "HTTP/1.1 200 Connection established\r\n\r\nHTTP/1.1 302 Found\r\nLocation: /data\r\n\r\n"


def har(*answers):
    """Each answer is (URL, status, request headers, response headers, content)."""

    def listed(headers):
        return [{"name": name, "value": value} for name, value in headers.items()]

    entries = [
        {
            "request": {"method": "GET", "url": url, "headers": listed(sent)},
            "response": {"status": status, "headers": listed(headers), "content": content},
        }
        for url, status, sent, headers, content in answers
    ]
    return json.dumps({"log": {"version": "1.2", "entries": entries}}, indent=2)


PAYWALL = URL, 402, {}, {"Payment-Required": HEADER}, {"size": 0}
FORMS = {
    "har": har(
        (f"{URL}.js", 200, {}, {}, {"text": "x" * 300_000}),
        PAYWALL,
        (URL, 402, {"PAYMENT-SIGNATURE": "x"}, {}, {"text": "{}"}),
    ),
    "har, base64 body": har((URL, 402, {}, {}, {"text": HEADER, "encoding": "base64"})),
    "submission": json.dumps({"status": 402, "body": None, "payment_required_header": HEADER}),
    "curl": CURL,
    "curl -L": HOPS + CURL,
    "curl, CR alone": (HOPS + CURL).replace("\n", ""),
    "curl, CR doubled": (HOPS + CURL).replace("\n", "\r\n"),
    "curl, body": "HTTP/1.1 402 Payment Required\nServer: x\n\n" + json.dumps(QUOTE, indent=2),
    "body": json.dumps(QUOTE, ensure_ascii=False),
    "header": HEADER,
    "wrapped header": "\r\n".join(textwrap.wrap(HEADER, 76)) + "\r\n",
    "header line": f"PAYMENT-REQUIRED: {HEADER}\n",
}


@pytest.fixture
def save(tmp_path):
    def write(content, encoding="utf-8"):
        path = tmp_path / f"saved-{len(list(tmp_path.iterdir()))}"
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_bytes(text.encode(encoding))
        return path

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_diff_and_preflight_read_every_saved_form(cli, save, home, no_network, form, encoding):
    saved = save(FORMS[form], encoding)
    outcome = cli("diff", saved, save(QUOTE), "--json")
    assert (outcome.code, outcome.json["fields"]["description"]["old"]) == (0, "Marées")
    assert not home.exists()  # It stores nothing.
    assert cli("preflight", saved, "--price", "0.01").code == 0
    assert cli("preflight", saved, "--price", "0.02").code == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "empty"),
        ("<html>Pay</html>", "web page"),
        ('\n\n{"a":\n}', "line 4"),
        (har((URL, 200, {}, {}, {})), "no answer is a 402"),
        (har((URL, 402, {}, {}, {})), "export it with content"),
        (har(PAYWALL, (f"{URL}2", *PAYWALL[1:])), "402s for 2 URLs"),
        ('{"accepts": [', "not valid JSON"),
        (HEADER[:-21], "cut short"),
        ("* Trying\n< HTTP/2 402", "curl -v"),
        ("HTTP/1.1 301 Moved\r\n\r\n", "curl -siL"),
        ("{}", "curl -si"),
        ("x" * 262_145, "262,144"),
    ],
    ids=lambda value: value[:12],
)
def test_anything_else_is_refused_with_its_cause(cli, save, content, cause):
    outcome = cli("diff", save(QUOTE), save(content))
    assert outcome.code == 2 and cause in outcome.err


def test_a_pair_may_be_one_file_stdin_or_pasted(cli, save):
    dearer = challenge(option(15_000))
    pair = save({"first": {"body": challenge()}, "second": {"body": dearer}})
    outcome = cli("diff", pair)
    assert outcome.code == 1 and "10000 → 15000  $0.01 → $0.015 (+50.00%)" in outcome.out
    assert cli("diff", HEADER, HEADER).code == 0
    assert run_process("diff", "-", save(QUOTE), stdin=CURL.encode("utf-16")).returncode == 0
    assert cli("diff", "-", "-").code == cli("diff", URL, pair).code == 2


def test_a_precheck_gives_no_grade_or_value(cli, save):
    outcome = cli("diff", save(QUOTE), save(challenge(option(1))), "--precheck", "--json")
    assert (outcome.code, outcome.json) == (0, {"assessable": True})
    outcome = cli("diff", save(QUOTE), save(challenge(url=URL + "2")), "--precheck", "--json")
    assert (outcome.code, outcome.json["error"]["reason"]) == (2, "different_resources")


def test_a_signed_diff_verifies_until_a_grade_is_changed(cli, save):
    outcome = cli("diff", save(QUOTE), save(challenge(option(1, description="\ud800"))), "--sign")
    assert outcome.code == 1 and cli("verify", save(outcome.out)).code == 0
    assert cli("verify", save(outcome.out.replace("CHANGED", "SAME", 1))).code == 1


def test_hostile_text_stays_text_in_the_terminal(cli, save):
    text = "\x1b[2J\nSAME\u202e"
    hostile = option(description=text, scheme=text, payTo=text, extra={text: text})
    for first in (challenge(), challenge(hostile | {"extra": {}, "payTo": "x"})):
        out = cli("diff", save(first), save(challenge(hostile))).out
        assert "\\x1b[2J\\nSAME\\u202e" in out and "\nSAME" not in out and "\x1b" not in out


def test_captures_and_their_history_ids_can_be_compared(cli, stall, tmp_path):
    files = tmp_path / "a.json", tmp_path / "b.json"
    for amount, file in zip((10_000, 20_000), files, strict=True):
        url = stall.sell("/a", option(amount))
        assert cli("capture", url, "--allow-private", "-o", file).code == 0
    (endpoint,) = cli("history", url, "--json").json["sellers"][0]["endpoints"]
    ids = [quote["id"] for quote in endpoint["quotes"]]
    for sides in (files, ids, (ids[0], files[1])):
        assert cli("diff", *sides, "--json").json["price"]["percent"] == "+100.00"
    assert cli("preflight", files[0]).code == cli("preflight", ids[0]).code == 0
    assert cli("diff", ids[0], "q_99", "--json").json["error"]["code"] == "unknown_history_id"


@pytest.mark.parametrize(("status", "code"), [(200, 1), (503, 3)])
def test_a_failed_capture_leaves_the_file_alone(cli, stall, save, status, code):
    file = save("kept")
    assert cli("capture", stall.answer("/a", status), "--allow-private", "-o", file).code == code
    assert file.read_text() == "kept"
