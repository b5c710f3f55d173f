from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from guard402.entry_points.formatting import iso, printable
from guard402_cli import output
from guard402_cli.output import AsJson, ConfigFile, ExitCode

if TYPE_CHECKING:
    from guard402.entry_points.commands import DeliveryStatus, ListedAlert, SinkTest


def command(
    test: Annotated[
        bool, typer.Option("--test", help="Send an alert to the file and the webhook now.")
    ] = False,
    limit: Annotated[int, typer.Option("--limit", min=1, metavar="N", help="The latest N.")] = 50,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List alerts, oldest first, and whether each was sent.

    With --test, exits 1 if a sink fails, and 2 if none is set.
    """
    from guard402.entry_points.commands import list_alerts, load_config, send_test_alert

    settings = load_config(config)
    if test:
        _report_test(send_test_alert(settings.alerts), as_json)
    alerts = list_alerts(settings.store, settings.alerts, limit)
    if as_json:
        output.show_json({"alerts": [alert.to_json() for alert in alerts]})
        return
    output.show("\n\n".join(map(_entry, alerts)) or "No alerts.")
    if len(alerts) == limit:
        output.show(f"\nThese are the latest {limit}. To see more, raise --limit.")
    if any(d.configured and d.state != "sent" for alert in alerts for d in alert.deliveries):
        output.show(
            "\nWhat waits goes out when pay, watch or a guard next runs with this config."
            "\nTo check the sinks: guard402 alerts --test"
        )


def _report_test(tests: "list[SinkTest]", as_json: bool) -> NoReturn:
    if as_json:
        output.show_json({"sinks": [test.to_json() for test in tests]})
    else:
        for test in tests:
            outcome = "sent." if test.sent else f"not sent: {test.problem}. {test.fix}"
            output.show(f"{test.sink}: {outcome}")
    output.finish(ExitCode.GOOD if all(test.sent for test in tests) else ExitCode.NO)


def _entry(listed: "ListedAlert") -> str:
    alert = listed.alert
    often = "once" if listed.times == 1 else f"{listed.times} times, last at {iso(listed.last_at)}"
    labels = {"agent": alert["agent"], "hold": alert["hold_id"]}
    about = "".join(f", {label} {value}" for label, value in labels.items() if value)
    lines = [
        f"{iso(listed.first_at)}  {alert['code']}  {often}{about}",
        f"  {alert['endpoint']}: {alert['message']}",
        *(f"  {_delivery(delivery)}" for delivery in listed.deliveries),
    ]
    if not listed.deliveries:
        lines.append("  not sent: no file or webhook was set to take it")
    return "\n".join(map(printable, lines))


def _delivery(delivery: "DeliveryStatus") -> str:
    sink = delivery.sink if delivery.configured else f"another config's {delivery.sink}"
    if delivery.tried_at is None:
        return f"{sink}: waiting: {delivery.problem}"
    when = iso(delivery.tried_at)
    if delivery.state == "sent":
        return f"{sink}: sent at {when}"
    pause = f"; next try after {iso(delivery.not_before)}" if delivery.not_before else ""
    return f"{sink}: {delivery.state}: {delivery.problem} (try {delivery.tries}, at {when}{pause})"
