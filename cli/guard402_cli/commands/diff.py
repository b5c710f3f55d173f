from pathlib import Path
from typing import Annotated, Any

import typer

from guard402_cli.output import AsJson, ConfigFile, ExitCode, show, show_json
from guard402_cli.remote import AskRemote, conclude, fee_guard, with_remote
from guard402_cli.shared_flags import SIGN_EXCLUDES_REMOTE, Sign


def command(
    first: Annotated[
        str, typer.Argument(metavar="A", help="A saved 402, a history id, or - for stdin.")
    ],
    second: Annotated[
        str | None, typer.Argument(metavar="B", help="The same. Omit it if A is {first, second}.")
    ] = None,
    precheck: Annotated[
        bool, typer.Option("--precheck", help="Only test that the two are a pair.")
    ] = False,
    sign: Sign = False,
    ask_remote: AskRemote = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Compare two saved quotes by field.

    Without --remote, it fetches and stores nothing. Exits 0 for no change, 1 for any, and 2 if the
    two are not a pair of 402s.
    """
    from guard402 import diff
    from guard402.entry_points.commands import load_config, load_pair, precheck_pair
    from guard402_cli.drifting.diffs import show_diff

    settings = load_config(config)
    sides: tuple[Any, Any] = _side(first), None if second is None else _side(second)
    if ask_remote:
        if sign:
            raise typer.BadParameter(SIGN_EXCLUDES_REMOTE)
        pair = load_pair(*sides, settings.store)  # Standard input can be read only once.
        sides = pair, None
    if precheck:
        precheck_pair(*sides, store=settings.store)
        result = None
    else:
        result = diff(*sides, assets=settings.policy.assets, store=settings.store)
    document = result.to_json() if result else {"assessable": True}
    remote = None
    if ask_remote:
        from guard402.entry_points.commands import beside_diff

        with fee_guard(config) as guard:
            remote = beside_diff(guard, pair, result)
    if sign:
        from guard402 import sign_report

        show_json(sign_report(document))
    elif as_json:
        show_json(with_remote(document, remote))
    elif result:
        show_diff(result)
    else:
        show("ASSESSABLE. Both are 402s for the same resource.")
    conclude(ExitCode.NO if result and result.changed else ExitCode.GOOD, remote, as_json)


def _side(argument: str) -> str | Path:
    from guard402.entry_points.commands import text_or_path

    if "://" in argument:
        raise typer.BadParameter("diff fetches nothing. Save the 402 with: guard402 capture URL")
    return text_or_path(argument)
