from pathlib import Path

import pytest

from guard402 import InputError, check, scan
from tests import stalls
from tests.stalls import open_stall

stall = stalls.stall

KEY = "k-0123456789"
FLAGS = "--allow-private", "-H", f"X-Api-Key: {KEY}"


def keys_seen(stall):
    return [request.headers.get("x-api-key") for request in stall.requests]


@pytest.mark.parametrize("command", [["preflight"], ["check"], ["capture"], ["watch", "--once"]])
def test_a_header_is_sent_and_never_stored(cli, stall, home, command):
    url = stall.sell("/data", resource={"url": f"{stall.url}/data", "description": f"for {KEY}"})
    assert (cli(*command, url, *FLAGS).code, keys_seen(stall)) == (0, [KEY])
    assert KEY not in cli("history", "--json").out
    assert not any(KEY.encode() in f.read_bytes() for f in home.rglob("*") if f.is_file())


def test_it_follows_a_redirect_only_within_the_origin(stall):
    with open_stall() as other:
        stall.answer("/second", 302, location=f"{other.url}/data")
        first = stall.answer("/first", 303, location="/second")
        check(first, body="{}", headers={"X-Api-Key": KEY}, allow_private=True)
    assert (keys_seen(stall), keys_seen(other)) == ([KEY, KEY], [None])


@pytest.mark.parametrize("command", [["scan"], ["watch", "--once"]])
def test_a_list_takes_a_header_only_if_it_has_one_origin(cli, stall, tmp_path, command):
    urls = Path(tmp_path, "urls")
    with open_stall() as other:
        urls.write_text(f"{stall.url}/a\n{other.url}/b")
        assert (cli(*command, urls, *FLAGS).code, stall.requests + other.requests) == (2, [])
    urls.write_text(f"{stall.url}/a\n{stall.url}/b")
    assert (cli(*command, urls, *FLAGS).code, keys_seen(stall)) == (0, [KEY, KEY])


def test_a_facilitators_key_does_not_reach_the_sellers_that_it_lists(stall):
    with open_stall() as seller:
        listing = stall.answer("/list", 200, {"items": [{"resource": f"{seller.url}/a"}]})
        scan(listing, headers={"X-Api-Key": KEY}, allow_private=True)
    assert (keys_seen(stall), keys_seen(seller)) == ([KEY], [None])


@pytest.mark.parametrize("headers", [{"Host": "a"}, {"X-Payment": "a"}, {"A": "b\r\nC: d"}])
def test_a_header_cannot_readdress_a_probe_or_make_it_pay(stall, headers):
    with pytest.raises(InputError):
        check(stall.url, headers=headers, allow_private=True)
    assert stall.requests == []
