from pathlib import Path
from typing import Annotated, Any

import typer

from guard402_cli.output import AsJson, ConfigFile, show_json
from guard402_cli.probing import flags
from guard402_cli.remote import AskRemote, SendQuery, conclude, fee_guard, with_remote


def command(
    target: Annotated[
        str,
        typer.Argument(metavar="URL|FILE", help="A URL, a request or a saved 402; - is stdin."),
    ],
    method: flags.Method = None,
    data: flags.Data = None,
    header_lines: flags.Headers = None,
    network: flags.NetworkFlag = None,
    asset: Annotated[
        str | None, typer.Option("--asset", metavar="TOKEN", help="Expect this address or symbol.")
    ] = None,
    amount: Annotated[
        str | None, typer.Option("--amount", metavar="UNITS", help="Expect this atomic amount.")
    ] = None,
    price: Annotated[
        str | None, typer.Option("--price", metavar="DOLLARS", help="Expect exactly this price.")
    ] = None,
    pay_to: flags.PayTo = None,
    allow_private: flags.AllowPrivate = False,
    timeout: flags.Timeout = None,
    ask_remote: AskRemote = False,
    send_query: SendQuery = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run every rule on an endpoint's challenge, without paying.

    Exits 0 on PASS, 1 on FAIL and 3 on INCONCLUSIVE.
    """
    from guard402 import preflight
    from guard402_cli.probing.verdicts import show_preflight

    options = flags.probe_arguments(allow_private, timeout, config)
    subject = _subject(target, options.get("store"))
    terms = flags.given(network=network, asset=asset, amount=amount, price=price, pay_to=pay_to)
    options |= flags.request_arguments(method, data, header_lines)
    result = preflight(subject, **terms, **options)
    remote = None
    if ask_remote:
        from guard402.entry_points.commands import beside_preflight

        with fee_guard(config) as guard:
            remote = beside_preflight(guard, result, subject, terms, send_query)
    if as_json:
        show_json(with_remote(result.to_json(), remote))
    else:
        show_preflight(result)
    conclude(flags.EXIT_CODES[result.verdict], remote, as_json)


def _subject(target: str, store: str | None) -> str | dict[str, Any]:
    from guard402.entry_points.commands import (
        HISTORY_ID,
        read_saved,
        read_saved_file,
        stored_capture,
    )

    if HISTORY_ID.fullmatch(target) and not Path(target).exists():
        return read_saved(stored_capture(target, store))
    named = flags.url_or_file(target)
    return named if isinstance(named, str) else read_saved_file(named)
