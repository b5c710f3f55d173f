from typing import Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, finish, show_json
from guard402_cli.probing import flags


def command(
    url: Annotated[str, typer.Argument(metavar="URL", help="The endpoint.")],
    claimed_price: Annotated[
        str | None,
        typer.Option("--claimed-price", metavar="DOLLARS", help="The price that you were told."),
    ] = None,
    pay_to: flags.PayTo = None,
    network: flags.Network = None,
    method: flags.Method = None,
    data: flags.Data = None,
    allow_private: flags.AllowPrivate = False,
    timeout: flags.Timeout = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say whether to pay, skip or recheck an endpoint, without paying.

    Exits 0 on pay, 1 on skip and 3 on recheck.
    """
    from guard402.api.spot_check import check
    from guard402_cli.probing.verdicts import show_check

    result = check(
        url,
        claimed_price=claimed_price,
        pay_to=pay_to,
        network=network,
        method=method,
        body=flags.body_of(data),
        **flags.probe_arguments(allow_private, timeout, config),
    )
    if as_json:
        show_json(result.to_json())
    else:
        show_check(result)
    finish(flags.EXIT_CODES[result.verdict])
