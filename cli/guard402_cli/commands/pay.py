from typing import Annotated

import typer

from guard402_cli.output import ConfigFile, finish
from guard402_cli.paying import curl_flags as curl
from guard402_cli.shared_flags import PayAs

Parser = curl.CurlCommand


def command(
    context: typer.Context,
    url: Annotated[str | None, typer.Argument(metavar="URL", help="What to fetch.")] = None,
    most: Annotated[
        str | None,
        typer.Option("--max", metavar="DOLLARS", help="Pay at most this. It never raises a cap."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Send the request unpaid, and show the decision.")
    ] = False,
    agent: PayAs = None,
    run: Annotated[
        str | None,
        typer.Option("--run", metavar="ID", envvar="GUARD402_RUN", help="Book it to this run."),
    ] = None,
    task: Annotated[
        str | None,
        typer.Option("--task", metavar="LABEL", help="Label it within the run or agent."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            "--timeout",
            metavar="SECONDS",
            help="The longest silence: 30 by default, and paid_timeout once a payment is sent.",
        ),
    ] = None,
    config: ConfigFile = None,
    as_json: curl.JsonOrBody = False,
    method: curl.Method = None,
    headers: curl.Headers = None,
    data: curl.Data = None,
    data_binary: curl.DataBinary = None,
    data_raw: curl.DataRaw = None,
    data_urlencode: curl.DataUrlencode = None,
    form: curl.Form = None,
    json_body: curl.JsonBody = None,
    get: curl.Get = False,
    user: curl.User = None,
    user_agent: curl.UserAgent = None,
    follow: curl.Location = False,
    output: curl.Output = None,
    include: curl.Include = False,
    fail: curl.Fail = False,
    max_time: curl.MaxTime = None,
    silent: curl.Silent = False,
    show_error: curl.ShowError = False,
    compressed: curl.Compressed = False,
    url_flag: curl.Url = None,
) -> None:
    """Fetch a URL, and pay for it if the guard agrees.

    The body goes to stdout. On a terminal, a held payment asks first. Exit codes: 0 content came,
    1 refused or an HTTP error, 2 bad input, 3 no answer and nothing paid, 4 a payment was sent and
    no content came.
    """
    from guard402.entry_points.commands import PayRequest, read_message
    from guard402_cli.paying.dry_run import show_dry_run
    from guard402_cli.paying.fetch import Output, fetch

    if (url is None) == (url_flag is None):
        raise typer.BadParameter("give one URL.")
    message = read_message(
        url or url_flag or "",
        method,
        headers or [],
        context.meta["data"],
        data_in_query=get,
        login=user,
        user_agent=user_agent,
    )
    run = run and run.strip()
    request = PayRequest(message, follow, timeout, max_time, most, agent, run, task, config)
    if dry_run:
        finish(show_dry_run(request, as_json))
    finish(fetch(request, Output(output, as_json, include, fail, silent)))
