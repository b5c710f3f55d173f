from typing import Annotated

import typer

from guard402_cli.output import AsJson, show, show_json


def command(
    slug: Annotated[str | None, typer.Argument(metavar="SLUG", help="Explain this one.")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the docs page.")] = False,
    as_json: AsJson = False,
) -> None:
    """List and explain every rule and reason code."""
    from guard402.entry_points.commands import catalogue, explain
    from guard402_cli.probing import rulebook

    if slug is not None and as_json:
        show_json(explain(slug).to_json())
    elif slug is not None:
        rulebook.show_explanation(explain(slug))
    elif as_json:
        show_json({"rules": [entry.to_json() for entry in catalogue()]})
    elif markdown:
        show(rulebook.markdown(catalogue()))
    else:
        rulebook.show_catalogue(catalogue())
