from typing import Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, show, show_json, tell, write_file
from guard402_cli.probing import flags
from guard402_cli.shared_flags import Html


def command(
    subject: Annotated[
        str | None, typer.Argument(metavar="URL|HOST", help="Every seller if unset.")
    ] = None,
    html: Html = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", metavar="N", help="The N endpoints seen last; 100 if unset."),
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Show sellers' past terms and reputation, from your record."""
    from guard402.entry_points.commands import history, load_config
    from guard402.entry_points.formatting import quoted
    from guard402_cli.drifting import history_text

    settings = load_config(config)
    past = history(
        subject, policy=settings.policy, store=settings.store, **flags.given(limit=limit)
    )
    if html:
        from guard402.entry_points.formatting import saved_page

        write_file(html, saved_page("guard402_cli", "history.html", past=past, words=history_text))
        tell(f"Wrote {html}.")
    if as_json:
        show_json(past.to_json())
    elif subject and not past.sellers:
        show(f"Nothing is on record for {quoted(subject)}. To list the sellers: guard402 history")
    else:
        history_text.show_history(past)
