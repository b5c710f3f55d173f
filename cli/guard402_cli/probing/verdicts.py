"""The text form of a preflight and of a check."""

from collections.abc import Iterable
from dataclasses import replace

from guard402 import CheckResult, Finding, PreflightResult
from guard402.entry_points.commands import OptionSummary, Stability
from guard402.entry_points.formatting import (
    NOT_PROVED,
    dollars,
    excerpt,
    iso,
    network_name,
    printable,
)
from guard402_cli.output import show, show_table
from guard402_cli.wording import counted


def show_preflight(result: PreflightResult) -> None:
    subject = f"{result.method} {printable(result.url)}" if result.url else "the saved answer"
    show(f"{result.verdict}  {subject}")
    if result.final_url and result.requests > 1:
        show(f"Redirected to {excerpt(result.final_url, 200)}")
    if result.options:
        show()
        headings = ("option", "verdict", "price", "scheme", "network", "payee")
        show_table(headings, map(_option_row, result.options))
    _show_problems(result.findings, several_options=len(result.options) > 1)
    show()
    if result.verdict != "PASS" and result.transport_would_pay:
        show("The guard would still pay this, within your policy: an option is not blocked.")
    elif result.options and not result.transport_would_pay:
        show("The guard would not pay this.")
    if result.verdict == "PASS":
        show(NOT_PROVED)


def show_check(result: CheckResult) -> None:
    show(f"{result.verdict}  {result.method} {printable(result.url)}")
    show(f"{printable(result.message)} ({result.reason_code}, {result.confidence} confidence)")
    if result.fix:
        show(f"Fix: {result.fix}")
    if refusal := result.policy_refusal:
        show(printable(f"Your own policy would refuse it: {refusal.message} ({refusal.rule})."))
        show(f"Fix: {printable(refusal.fix)}")
    facts = {}
    if terms := result.payment:
        network = network_name(terms.network) + (", a testnet" if terms.testnet else "")
        facts["pay"] = (
            f"{dollars(terms.price)} in {terms.symbol} on {network} (option {terms.option})"
        )
        facts["to"] = terms.pay_to + (", a new payee" if result.pay_to_changed else "")
        facts["by"] = iso(terms.deadline)
        facts["terms"] = terms.sha256
    facts["quality"] = result.quality
    facts["history"] = _history(result.history)
    show()
    for name, fact in facts.items():
        show(f"{name:9}{printable(fact)}")
    _show_problems((f for f in result.findings if f.message != result.message), False)


def _option_row(option: OptionSummary) -> tuple[object, ...]:
    price = f"{dollars(option.price)} {option.symbol}" if option.price else None
    texts = (option.scheme, network_name(option.network), option.pay_to)
    return option.index, option.verdict, price, *(excerpt(text, 60) or None for text in texts)


def _show_problems(findings: Iterable[Finding], several_options: bool) -> None:
    places: dict[Finding, list[str]] = {}
    for finding in findings:
        if finding.status != "PASS":
            options = places.setdefault(replace(finding, option=None), [])
            if several_options and finding.option is not None:
                options.append(str(finding.option))
    for finding in sorted(places, key=lambda finding: finding.status):
        options = places[finding]
        where = f", option{'s' * (len(options) > 1)} {', '.join(options)}" if options else ""
        show(f"\n{finding.status}  {finding.rule}{where}: {printable(finding.message)}")
        show(f"  Fix: {printable(finding.fix)}")


def _history(history: Stability | None) -> str:
    if history is None:
        return "none, as the store cannot be used"
    probes = counted(history.observations, "probe")
    if history.stable_since is None or history.drift is None:
        return probes
    if history.drift:
        return f"{probes}; the terms changed since the last one"
    return f"{probes}; the same terms since {iso(history.stable_since)}"
