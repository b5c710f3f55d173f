"""The last words of `guard402 run`."""

import shlex
from collections.abc import Iterator

from guard402.entry_points.commands import Summary
from guard402.entry_points.formatting import dollars, printable
from guard402_cli.wording import counted, terms

_HOLDS_SHOWN = 10
_NOTHING_CAME = (
    "No request came through the gateway. If the command made some, it may obey no proxy:",
    "- Node obeys one from 22.21, and aiohttp only with trust_env=True. Such a program can put "
    "$GUARD402_GATEWAY/ before a URL, and send $GUARD402_TOKEN as Guard402-Token or its API key.",
    "- Loopback goes through the gateway only with --allow-private, and from Go never.",
)


def summary_lines(summary: Summary) -> list[str]:
    details = [*_doubts(summary), *_refusals(summary), *_holds(summary)]
    if not (summary.requests or summary.refusals):
        details += _NOTHING_CAME
    return [printable(line) for line in (_headline(summary), *(f"  {each}" for each in details))]


def _headline(summary: Summary) -> str:
    real, test = summary.totals.counted, summary.testnet_totals.counted
    amounts = [dollars(real)] if real or not test else []
    if test:
        amounts.append(f"{dollars(test)} on testnets")
    spent = f"{' and '.join(amounts)} in {counted(summary.payments, 'payment')}"
    line = f"guard402: {summary.run} spent {spent if summary.payments else 'nothing'}."
    if summary.remaining is None or (test and not real):
        return line
    return f"{line} {dollars(summary.remaining)} of its budget is left."


def _doubts(summary: Summary) -> Iterator[str]:
    for totals, where in ((summary.totals, ""), (summary.testnet_totals, " on testnets")):
        if totals.at_risk:
            yield f"At risk: {dollars(totals.at_risk)} of that{where} is not known to be charged."
            yield "  To ask the chain: guard402 status"
    if summary.undelivered:
        yield f"Undelivered: {counted(summary.undelivered, 'payment')} brought no content."
        if summary.seller_reason:
            yield f"  A seller said: {summary.seller_reason}"
        run = shlex.quote(summary.run)
        yield f"  For the evidence: guard402 payments --run {run} --undelivered"


def _refusals(summary: Summary) -> Iterator[str]:
    for each in summary.refusals:
        times = "" if each.times == 1 else f" {each.times:,} times, first"
        where = f"{each.endpoint}: " if each.endpoint else ""
        yield f"Refused{times}: {where}{each.message.rstrip('.')} ({each.code})."
        if each.fix:
            yield f"  {each.fix}"


def _holds(summary: Summary) -> Iterator[str]:
    for hold in summary.holds[:_HOLDS_SHOWN]:
        why = hold.findings[0]
        yield f"Held: {terms(hold)}: {why.message} ({why.rule})."
        yield f"  To accept it: guard402 approve {hold.id}"
    if more := len(summary.holds[_HOLDS_SHOWN:]):
        yield f"Held: {more:,} more. To list them: guard402 approve"
