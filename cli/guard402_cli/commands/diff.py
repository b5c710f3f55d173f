from pathlib import Path
from typing import Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, ExitCode, finish, show, show_json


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
    sign: Annotated[bool, typer.Option("--sign", help="Print signed JSON.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Compare two saved quotes, field by field. It fetches and stores nothing.

    Exits 0 for no change, 1 for any, and 2 if the two are not a pair of 402s.
    """
    from guard402.api.config import load_config
    from guard402.api.diff import diff, precheck_pair
    from guard402_cli.drifting.diffs import show_diff

    settings = load_config(config)
    sides = _side(first), None if second is None else _side(second)
    if precheck:
        precheck_pair(*sides, store=settings.store)
        result = None
    else:
        result = diff(*sides, assets=settings.policy.assets, store=settings.store)
    document = result.to_json() if result else {"assessable": True}
    if sign:
        from guard402.api.report_keys import sign_report

        show_json(sign_report(document))
    elif as_json:
        show_json(document)
    elif result:
        show_diff(result)
    else:
        show("ASSESSABLE. Both are 402s for the same resource.")
    finish(ExitCode.NO if result and result.changed else ExitCode.GOOD)


def _side(argument: str) -> str | Path:
    import os

    from guard402.store.past import HISTORY_ID

    if "://" in argument:
        raise typer.BadParameter("diff fetches nothing. Save the 402 with: guard402 capture URL")
    # A header pasted in place. Every JSON object's base64 starts so.
    is_text = HISTORY_ID.fullmatch(argument) or argument.lstrip().startswith(("ey", "ew", "{"))
    is_file = os.path.lexists(argument) or ("." in argument and "{" not in argument)
    return argument if is_text and not is_file else Path(argument)
