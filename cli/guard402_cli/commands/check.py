from typing import Annotated

import typer

from guard402_cli.output import AsJson, ConfigFile, show_json
from guard402_cli.probing import flags
from guard402_cli.remote import AskRemote, SendQuery, conclude, fee_guard, with_remote


def command(
    url: Annotated[str, typer.Argument(metavar="URL", help="The endpoint.")],
    claimed_price: Annotated[
        str | None,
        typer.Option("--claimed-price", metavar="DOLLARS", help="The price that you were told."),
    ] = None,
    pay_to: flags.PayTo = None,
    network: flags.NetworkFlag = None,
    method: flags.Method = None,
    data: flags.Data = None,
    header_lines: flags.Headers = None,
    allow_private: flags.AllowPrivate = False,
    timeout: flags.Timeout = None,
    ask_remote: AskRemote = False,
    send_query: SendQuery = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say whether to pay, skip or recheck an endpoint.

    It pays the endpoint nothing. Exits 0 on pay, 1 on skip and 3 on recheck.
    """
    from guard402 import check
    from guard402.entry_points.commands import load_config
    from guard402_cli.probing.verdicts import show_check

    request = flags.request_arguments(method, data, header_lines)
    result = check(
        url,
        claimed_price=claimed_price,
        pay_to=pay_to,
        network=network,
        policy=load_config(config).policy,
        **request,
        **flags.probe_arguments(allow_private, timeout, config),
    )
    remote = None
    if ask_remote:
        from guard402.entry_points.commands import Target, beside_check

        with fee_guard(config) as guard:
            remote = beside_check(guard, result, Target.of(url, **request), send_query)
    if as_json:
        show_json(with_remote(result.to_json(), remote))
    else:
        show_check(result)
    conclude(flags.EXIT_CODES[result.verdict], remote, as_json)
