"""The files that `scan` and `watch` take, as people and facilitators write them."""

import json

import pytest

from guard402 import InputError, scan
from tests import stalls
from tests.shop import option

stall = stalls.stall


@pytest.fixture
def scanned(stall, tmp_path):
    def run(name, content, **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / name).write_text(text.replace("SHOP", stall.url), "utf-8-sig", newline="\r\n")
        report = scan(tmp_path / name, allow_private=True, **options)
        return [(result.verdict, *(f.rule for f in result.problems)) for result in report.results]

    return run


def asked(stall):
    return sorted(f"{request.command} {request.path}" for request in stall.requests)


@pytest.mark.parametrize(
    "content",
    [
        'url,name,method,price\nSHOP/a,"Search, fast",,0.01\n"SHOP/b?x=1,2",,post,0.02',
        "Sellers\n\n Name ; Endpoint URL ;Method;Price (USD)\nA;SHOP/a;;$0.01\n;;;\n"
        "B; SHOP/b?x=1,2 ;POST;0.02;\n",
        "url;method;price\nSHOP/a;;1,00E-02\nSHOP/b?x=1,2;POST;0,02",
        "sep=\t\nURL\tMETHOD\tPRICE\nSHOP/a\nSHOP/b?x=1,2\tPOST\t0.02",
        [{"url": "SHOP/a", "name": "A"}, {"URL": "SHOP/b?x=1,2", "method": "POST", "price": 0.02}],
    ],
)
def test_a_table_names_requests_and_expectations(scanned, stall, content):
    assert scanned("sellers", content) == [("PASS",), ("FAIL", "expectation")]
    assert asked(stall) == ["GET /a", "POST /b?x=1,2"]


def test_a_row_with_too_many_cells_is_not_guessed_at(scanned, stall):
    assert scanned("s.csv", "url,price\nSHOP/a,0,01\nSHOP/b,") == [("FAIL", "bad-entry"), ("PASS",)]
    assert asked(stall) == ["GET /b"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("s.csv", "SHOP/a,Search,0.01\nSHOP/b,Chat,0.02", "header"),
        ("s.csv", "name,link\nSearch,SHOP/a", "url column"),
        ("s.csv", "url,endpoint\nSHOP/a,SHOP/b", "two columns"),
        ("s.yaml", "sellers:\n  - SHOP/a\n  - SHOP/b", "line 1"),
        ("s.md", "Our sellers\nare listed below.\nSHOP/a\n", "line 1"),
        ("s.json", [{"name": "SHOP/a"}], "item 1"),
        ("s.json", '[\n"SHOP/a",\n]', "line 3"),
        ("s.jsonl", '{"url": "SHOP/a"}\n{"url": "SHOP/b"}', "line 2"),
        ("s.toml", '[[endpoint]]\nurl = "SHOP/a"\nprice =', "line 3"),
    ],
)
def test_a_file_in_no_known_form_is_refused_whole(scanned, stall, name, content, cause):
    with pytest.raises(InputError, match=cause):
        scanned(name, content)
    assert stall.requests == []


ITEMS = [
    {"url": "SHOP/a", "type": "http", "method": "GET", "accepts": [option()]},
    {"resourceUrl": "SHOP/b", "method": "post"},
    {"resource": "SHOP/c", "metadata": {"input": {"method": "POST"}}},
    {"resource": "SHOP/mcp", "type": "mcp"},
]


@pytest.mark.parametrize("page", [{"items": ITEMS}, {"data": {"resources": ITEMS}}, ITEMS])
@pytest.mark.parametrize(("allow_post", "method"), [(True, "POST"), (False, "GET")])
def test_a_discovery_page_gives_url_method_and_type(scanned, stall, page, allow_post, method):
    outcomes = scanned("page.json", page, allow_post=allow_post)
    assert outcomes == [*[("PASS",)] * 3, ("INCONCLUSIVE", "not-probed")]
    assert asked(stall) == ["GET /a", f"{method} /b", f"{method} /c"]
