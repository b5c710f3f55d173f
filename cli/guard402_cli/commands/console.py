from contextlib import closing
from typing import Annotated

import typer

from guard402_cli.operators import require_operator
from guard402_cli.output import AsJson, ConfigFile


def command(
    port: Annotated[
        int,
        typer.Option("--port", metavar="N", min=0, max=65_535, help="A free one if unset or 0."),
    ] = 0,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Serve a local page to see the spending, answer holds and freeze.

    It needs no key. Whoever has the address that it prints can approve payments.
    """
    from guard402.entry_points.commands import LiveConfig, LiveGuard, require_extra
    from guard402_cli.console import serve_console, until_stopped

    require_operator()
    require_extra("serve", "starlette", "uvicorn")
    with until_stopped(), closing(LiveGuard.following(LiveConfig(config), signers=())) as guard:
        serve_console(guard, port, as_json)
