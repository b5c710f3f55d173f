"""A fingerprint ignores how a request is spelt, and nothing that it says."""

import gzip
import json
import random

import pytest

from guard402.model.request import describe_request

JSON = {"content-type": "application/json"}
TEXTS = ["", "a", "b", "1", "é", "a b", '"', "\\", "/", "&", "\n", "😀", "null", "id"]
NUMBERS = ["0", "-0", "1", "1.0", "1e0", "10", "0.1", "0.10000000000000001", "9007199254740993"]


def fingerprint(body=b"", headers=JSON, query="", step=None):
    chunks = [body[at : at + step] for at in range(0, len(body), step)] if step else [body]
    return describe_request("POST", f"https://a.test/?{query}", headers, chunks).fingerprint


def draw(rng, depth=3):
    """A JSON value, as (kind, content), in the one form that its meaning has."""
    kind = rng.choice(["text", "word", *["list", "object"] * depth])
    if kind == "text":
        return kind, rng.choice(TEXTS)
    if kind == "word":
        return kind, rng.choice([*NUMBERS, "true", "false", "null"])
    names = sorted(rng.sample(TEXTS, rng.randrange(4)))
    values = tuple(draw(rng, depth - 1) for _ in names)
    return kind, values if kind == "list" else tuple(zip(names, values, strict=True))


def spell(rng, value):
    kind, content = value
    if kind == "word":
        text = content
    elif kind == "text":
        text = json.dumps(content, ensure_ascii=rng.random() < 0.5)
        text = text.replace("/", rng.choice(["/", "\\/", "\\u002F"]))
    elif kind == "list":
        text = "[" + ",".join(spell(rng, item) for item in content) + "]"
    else:
        members = [f"{spell(rng, ('text', name))}:{spell(rng, item)}" for name, item in content]
        text = "{" + ",".join(rng.sample(members, len(members))) + "}"
    return rng.choice(["", " ", "\r\n\t"]) + text + rng.choice(["", " "])


@pytest.mark.parametrize("seed", range(3))
def test_json_bodies_share_a_fingerprint_exactly_when_they_mean_the_same(seed):
    rng, pairs = random.Random(seed), set()
    for value in (draw(rng) for _ in range(120)):
        for headers in (JSON, {}, JSON | {"content-encoding": "gzip"}):
            body = spell(rng, value).encode()
            if "content-encoding" in headers:
                body = gzip.compress(body, rng.randrange(10), mtime=rng.randrange(2**31))
            pairs.add((value, fingerprint(body, headers, step=rng.randint(1, 40))))
    assert len(pairs) == len(dict(pairs)) == len({digest for _, digest in pairs})


def test_queries_share_a_fingerprint_exactly_when_each_name_has_the_same_values():
    rng, pairs = random.Random(0), set()
    for _ in range(500):
        fields = [(rng.choice("abc"), rng.choice("12")) for _ in range(rng.randrange(5))]
        meaning = tuple(tuple(value for key, value in fields if key == name) for name in "abc")
        pairs.add((meaning, fingerprint(query="&".join(map("=".join, fields)))))
    assert len(pairs) == len(dict(pairs)) == len({digest for _, digest in pairs})


@pytest.mark.parametrize("depth", [60, 150, 300, 450, 100_000])
def test_a_fingerprint_does_not_depend_on_the_callers_stack(depth):
    body = b'{"a": ' * depth + b"1" + b"}" * depth

    def from_below(frames):
        return from_below(frames - 1) if frames else fingerprint(body)

    assert from_below(0) == from_below(700)


def test_gzip_members_in_a_row_are_one_body():
    zipped = JSON | {"content-encoding": "GZIP"}
    body = gzip.compress(b'{"b": 2, ') + gzip.compress(b'"a": 1}')
    assert fingerprint(body, zipped) == fingerprint(b'{"a":1,"b":2}')


@pytest.mark.parametrize("encoding", ["identity", "gzip", "br"])
@pytest.mark.parametrize(
    "body", [b"\xff\xfe\x00", b'{"a": ', b'"\\ud800"', b"1" * 5000, b"\x1f\x8b"]
)
def test_a_broken_body_is_told_apart_by_its_bytes(body, encoding):
    headers = JSON | {"content-encoding": encoding}
    assert fingerprint(body, headers) == fingerprint(body, headers, step=1)
    assert fingerprint(body, headers) != fingerprint(body + b"1", headers)
