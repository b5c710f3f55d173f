import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, show
from guard402_cli.shared_flags import Tunnel

if TYPE_CHECKING:
    from guard402.serving.serve import Ready


def command(
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 picks a free port.")
    ] = 8402,
    console_port: Annotated[
        int,
        typer.Option("--console-port", metavar="N", min=0, max=65535, help="A free one if unset."),
    ] = 0,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Listen on this address.")
    ] = "127.0.0.1",
    name: Annotated[
        list[str] | None,
        typer.Option("--name", metavar="HOST", help="Also answer to this host name. Repeatable."),
    ] = None,
    allow_private: Annotated[
        bool, typer.Option("--allow-private", help="Let agents reach private addresses.")
    ] = False,
    tunnel: Tunnel = None,
    ca: Annotated[
        Path | None,
        typer.Option(
            "--ca", metavar="FILE", help="Write the roots for agents here.", readable=False
        ),
    ] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
) -> None:
    """Pay for any program: by URL prefix, as a proxy, or as MCP tools.

    Each request needs the token of an agent, from `guard402 agents add`. The key stays in this
    process. A changed config applies from the next request.
    """
    from guard402.entry_points.commands import require_extra

    require_extra("serve", "cryptography", "h11", "mcp", "starlette", "uvicorn")

    from guard402.entry_points.commands import LiveConfig, LiveGuard
    from guard402.serving.serve import Options, serve

    options = Options(host, port, allow_private, tunnel=tunnel or (), names=name or ())
    with closing(LiveGuard.following(LiveConfig(config))) as guards:
        serve(guards, options, console_port, ca, _show_line if as_json else _show_ready)


def _show_line(ready: "Ready") -> None:
    show(json.dumps(ready.to_json()))


def _show_ready(ready: "Ready") -> None:
    show(f"The gateway is at {ready.gateway}")
    show(f"By prefix:  {ready.gateway}/https://api.example.com/search, with Guard402-Token: TOKEN")
    show(f"As a proxy: HTTPS_PROXY={ready.gateway.replace('//', '//agent:TOKEN@')}")
    show(f"            SSL_CERT_FILE={ready.ca}")
    show(f"As MCP:     {ready.gateway}/mcp, with Authorization: Bearer TOKEN")
    show("To make a token: guard402 agents add NAME --per-day DOLLARS")
    show(f"The console, which is for you and never for an agent: {ready.console}")
