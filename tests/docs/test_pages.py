"""The manual's examples run, and its links lead somewhere."""

import json
import re
import socket
from itertools import pairwise
from pathlib import Path

import httpx
import pytest
from solders.keypair import Keypair

from guard402.facade.config import load_config
from guard402.testing import SandboxSeller
from guard402.testing.serving import on_loopback
from guard402_cli.app import build_app
from tests.docs.manual import PAGES, parts
from tests.shop import challenge

# The languages of what a reader types or saves. JSON may be either that or output.
INPUT = {"sh", "python", "toml", "ini", "sql", "mermaid"}
# test_site.py holds the generated page to the help that it quotes.
WRITTEN_PAGES = [page for page in PAGES if page.name != "cli.md"]


def blocks(language):
    """Python that is shown with its output is left to test_shown_output.py."""
    return [
        pytest.param(part.text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (part, after) in enumerate(pairwise([*parts(page.read_text()), None]))
        if part.kind == language and not (after and after.kind == "printed")
    ]


@pytest.mark.parametrize("page", WRITTEN_PAGES, ids=lambda page: page.name)
def test_no_output_is_shown_unchecked(page):
    for part in parts(page.read_text()):
        is_input = part.kind in INPUT and not part.text.startswith("$ ")
        is_input |= '"mcpServers"' in part.text
        assert is_input or part.kind in ("console", "printed", "stage", "not output"), (
            f"Use a console block, or put <!-- not output --> above this:\n{part.text}"
        )


@pytest.fixture
def seller_url(tmp_path, monkeypatch):
    """Stands in for every seller and service, beside the files that the examples name."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"an example reached for {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("GUARD402_EVM_KEY", "42" * 32)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Path(".config/solana").mkdir(parents=True)
    Path(".config/solana/id.json").write_text(Keypair().to_json())
    for name in ("monday.json", "friday.json"):
        Path(name).write_text(json.dumps(challenge()))
    opinion = on_loopback(lambda request: httpx.Response(200, json={"verdict": "pay"}))
    with SandboxSeller().serve() as url, opinion as service_url:
        monkeypatch.setattr("guard402.opinions.services.agent.URL", service_url)
        Path("sellers.toml").write_text(f'[[endpoint]]\nurl = "{url}"')
        yield url


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code, seller_url):
    code = re.sub(r"https://[\w.-]*example[\w.]*", seller_url, code)
    names = {}
    exec(code, names)
    assert set(names) - {"__builtins__"}


@pytest.mark.parametrize("text", blocks("toml"))
def test_a_toml_example_is_read(text, tmp_path, cli):
    file = tmp_path / "example.toml"
    file.write_text(re.sub(r"https://api.example.com", "https://127.0.0.1", text))
    if "[[endpoint]]" in text:
        assert "ssrf_blocked" in cli("scan", file).out
    else:
        assert load_config(file).model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_flags_exist(page):
    commands = build_app([]).commands
    for name, rest in re.findall(
        r"(?m)(?:^\$? ?|`)guard402 ([a-z]+)((?: [^`\n#|>]*)?)", page.read_text()
    ):
        if "--" in rest:
            command = getattr(commands[name], "commands", {}).get(rest.split()[0], commands[name])
            flags = {flag for parameter in command.params for flag in parameter.opts}
            assert set(re.findall(r"--[a-z-]+", rest)) <= flags


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
