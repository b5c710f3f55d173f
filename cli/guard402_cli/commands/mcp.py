from contextlib import closing
from typing import Annotated

import typer

from guard402_cli.output import ConfigFile
from guard402_cli.shared_flags import PayAs


def command(
    agent: PayAs = None,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="ID", envvar="GUARD402_RUN", help="Book it all to this run."),
    ] = None,
    budget: Annotated[
        str | None, typer.Option("--budget", metavar="DOLLARS", help="The run's budget.")
    ] = None,
    allow_private: Annotated[
        bool,
        typer.Option("--allow-private", help="Let the model reach private addresses and any port."),
    ] = False,
    config: ConfigFile = None,
) -> None:
    """Serve tools that fetch and pay to an MCP host, over stdio.

    The key stays in this process. No tool can approve a payment, unfreeze or raise a limit.
    A changed config applies from the next call.
    """
    from guard402.entry_points.commands import require_extra

    require_extra("mcp", "mcp")

    from guard402.entry_points.commands import LiveConfig, LiveGuard
    from guard402.serving.mcp_server import build_server
    from guard402.serving.tools import AgentTools

    settings = LiveConfig(config)
    with closing(LiveGuard.following(settings)) as guard:
        tools = AgentTools(
            guard,
            agent=agent,
            run=run and run.strip(),
            budget=budget,
            allow_private=allow_private,
            store=settings.current.store,
        )
        build_server(tools).run("stdio")
