"""All that a program may rely on, held to surface.json.

A line there may be added, and never changed or removed. To write the additions:
GUARD402_PIN=1 pytest tests/release/test_surface.py
"""

import inspect
import json
import os
import sys
from importlib import import_module
from pathlib import Path

import pytest

from guard402.testing import SandboxSeller
from guard402_cli.app import build_app
from guard402_cli.commands import COMMANDS
from tests.limits.allowances import node
from tests.stalls import open_stall

PINNED = Path(__file__).with_name("surface.json")
ADDING = bool(os.environ.get("GUARD402_PIN"))
MODULES = ("guard402", "guard402.httpx2", "guard402.mcp", "guard402.testing")
# Shared between our own modules, and in no page of the manual.
UNDOCUMENTED = {"about", "sign", "sign_message", "family", "in_flow", "NAME", "CRITERIA"}
# Objects whose keys are data.
MAPS = {"headers", "copied"}
GET_TWICE = """
import sys, httpx
for headers in ({}, {"Guard402-Run": "another"}):
    httpx.get(sys.argv[1], headers=headers)
"""


def hold_to_pin(part, lines):
    pinned = json.loads(PINNED.read_text())
    assert sorted(set(pinned[part]) - set(lines)) == [], "this breaks programs that use a release"
    if ADDING:
        PINNED.write_text(json.dumps(pinned | {part: sorted(set(lines))}, indent=0) + "\n")
    else:
        assert sorted(set(lines) - set(pinned[part])) == [], "list what is new, to promise it"


def parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        bare = parameter.replace(annotation=parameter.empty)
        by_place = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if parameter.name != "self":
            yield f"{name}({f'{place}: ' if by_place else ''}{bare})"


def members(name, cls):
    yield name
    ours = [base for base in cls.__mro__ if base.__module__.startswith("guard402")]
    yield from (f"{name} < {base.__name__}" for base in cls.__mro__[1:] if "Error" in base.__name__)
    yield from (f"{name}.{field}" for field in getattr(cls, "model_fields", ()))
    if name.endswith(("Guard", "Transport", "Client", "Seller")):  # Users only receive the others.
        yield from parameters(name, cls)
    for member in {member for base in ours for member in vars(base)} - UNDOCUMENTED:
        if not member.startswith(("_", "model_")):
            value = getattr(cls, member)
            path = f"{name}.{member}"
            yield from parameters(path, value) if inspect.isroutine(value) else [path]


def test_names_and_signatures():
    lines = []
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            describe = members if inspect.isclass(value) else parameters
            lines += describe(f"{module.__name__}.{name}", value)
    hold_to_pin("python", lines)


def test_commands_and_flags():
    commands = dict(build_app([]).commands)
    commands |= {f"agents {name}": verb for name, verb in commands["agents"].commands.items()}
    lines = [
        f"{name} {flag if flag.startswith('-') else '<argument>'}"
        for name, command in commands.items()
        for parameter in command.params
        for flag in (*parameter.opts, *parameter.secondary_opts)
    ]
    assert [name for name in commands if f"{name} --json" not in lines] == ["mcp"]
    hold_to_pin("flags", lines)


def field_paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from field_paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from () if key in MAPS else field_paths(item, f"{path}.{key}")


@pytest.fixture
def outcomes(cli, home, tmp_path, monkeypatch):
    """A day in the life, as (what happened, the command's outcome)."""
    monkeypatch.setenv("GUARD402_EVM_KEY", "42" * 32)
    monkeypatch.chdir(tmp_path)
    seller, seen = SandboxSeller(replays=False), {}

    def run(line, case=""):
        outcome = cli(*line.format(url=url, probe=f"{url} --allow-private").split(), "--json")
        seen[f"{line.split()[0]} {case}".strip()] = outcome
        return outcome.json

    with seller.serve() as url:
        for line in ("demo", "init", "wallet", "rules", "preflight {probe}", "check {probe}"):
            run(line)
        Path("urls.txt").write_text(url)
        run("scan urls.txt --allow-private")
        run(f"serve --port {url.rpartition(':')[2]}", "on a taken port")
        run(f"console --port {url.rpartition(':')[2]}", "on a taken port")
        run("capture {probe} -o before.json")
        run("watch --once {probe}")
        run("pay {url} --dry-run", "dry")
        paid = run("pay {url} --run job --task search")["payment"]
        seller.lose_answers(status=502)
        run("pay {url}/lost", "undelivered")
        run("pay {url}/lost", "failed")
        seller.reprice("0.02")
        hold = run("pay {url}", "held")["error"]["id"]
        # The second request is refused, and the summary is on stderr.
        ran = cli("run", "--allow-private", "--json", sys.executable, "-c", GET_TWICE, url)
        seen["run"] = ran._replace(out=ran.err.splitlines()[-1])
        run("watch --once {probe}", "changed")
        run("preflight {probe} --price 0.01", "failing")
        run("check {probe} --claimed-price 0.01", "skipping")
        run("capture {probe} -o after.json")
        Path("alerts.toml").write_text('alerts.file = "alerts.jsonl"')
        cli("pay", url, "--config", "alerts.toml")
        run("alerts --config alerts.toml")
        run("alerts --test --config alerts.toml", "test")
        home.joinpath("config.toml").write_text(f'[opinions]\nagent = {{ url = "{url}" }}')
        run("lookup search --free-only", "unanswered")
    with open_stall() as stall:
        stall.routes["/"] = node()
        Path("rpc.toml").write_text(f'rpc.base = "{stall.url}/"')
        run("allowance 5 --network base --yes --config rpc.toml")
    run("approve", "listing")
    run(f"deny {hold}")
    run("agents add scout --per-day 1", "added")
    run("agents freeze scout", "changed")
    run("agents")
    for line in (
        f"approve {hold}",
        "freeze",
        "payments",
        "spend",
        "budget",
        "history",
        "forget 127.0.0.1",
        "reconcile --run job",
    ):
        run(line)
    run("spend --refused", "refused")
    run(f"status {paid['id']}", "undetermined")
    run("diff before.json after.json")
    run("diff before.json after.json --precheck", "precheck")
    Path("report.json").write_text(json.dumps(run("diff before.json before.json --sign", "signed")))
    run("verify report.json")
    run("verify --export-keys", "keys")
    run("diff before.json report.json", "refused")
    run("pay", "misused")
    return seen


def test_json_fields_and_exit_codes(outcomes):
    assert {case.split()[0] for case in outcomes} == set(COMMANDS) - {"mcp"}
    lines = [f"{case}: exit {outcome.code}" for case, outcome in outcomes.items()]
    for case, outcome in outcomes.items():
        lines += [f"{case}: {path}" for path in field_paths(outcome.json)]
    hold_to_pin("json", lines)
