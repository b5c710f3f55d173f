from typing import Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, finish, show_json
from guard402_cli.probing import flags


def command(
    target: Annotated[
        str,
        typer.Argument(metavar="URL|FILE", help="A URL, or a JSON request or capture; - is stdin."),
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

    result = preflight(
        flags.url_or_file(target),
        method=method,
        body=flags.body_of(data),
        network=network,
        asset=asset,
        amount=amount,
        price=price,
        pay_to=pay_to,
        **flags.probe_arguments(allow_private, timeout, config),
    )
    if as_json:
        show_json(result.to_json())
    else:
        show_preflight(result)
    finish(flags.EXIT_CODES[result.verdict])
