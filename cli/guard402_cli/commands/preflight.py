from pathlib import Path
from typing import Annotated, Any

import typer

from guard402_cli.output import AsJson, ConfigFile, finish, show_json
from guard402_cli.probing import flags


def command(
    target: Annotated[
        str,
        typer.Argument(metavar="URL|FILE", help="A URL, a request or a saved 402; - is stdin."),
    ],
    method: flags.Method = None,
    data: flags.Data = None,
    network: flags.Network = None,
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
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run every rule on an endpoint's challenge, without paying.

    Exits 0 on PASS, 1 on FAIL and 3 on INCONCLUSIVE.
    """
    from guard402.api.preflight import preflight
    from guard402_cli.probing.verdicts import show_preflight

    options = flags.probe_arguments(allow_private, timeout, config)
    result = preflight(
        _subject(target, options.get("store")),
        method=method,
        body=flags.body_of(data),
        network=network,
        asset=asset,
        amount=amount,
        price=price,
        pay_to=pay_to,
        **options,
    )
    if as_json:
        show_json(result.to_json())
    else:
        show_preflight(result)
    finish(flags.EXIT_CODES[result.verdict])


def _subject(target: str, store: str | None) -> str | Path | dict[str, Any]:
    from guard402.api.diff import stored_capture
    from guard402.protocol.saved_forms import read_saved
    from guard402.store.past import HISTORY_ID

    if HISTORY_ID.fullmatch(target) and not Path(target).exists():
        return read_saved(stored_capture(target, store))
    return flags.url_or_file(target)
