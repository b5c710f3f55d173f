"""A scan's report as a table and as JUnit XML."""

from xml.etree import ElementTree

from guard402 import Finding, ScanReport, ScanResult
from guard402.entry_points.formatting import dollars, excerpt, printable
from guard402_cli.output import show, show_table


def show_scan(report: ScanReport) -> None:
    show_table(("verdict", "endpoint", "price", "note"), map(_row, report.results))
    scanned = f"{len(report.results):,} of {report.total:,} endpoints in {report.seconds:.1f} s"
    show(f"\n{'Interrupted after' if report.interrupted else 'Scanned'} {scanned}.")
    for label, counts in (
        ("Verdicts", report.verdicts),
        ("Problems", report.problems),
        ("Differs from the listing", report.differences),
    ):
        if counts:
            show(f"{label}: {', '.join(f'{count:,} {name}' for name, count in counts.items())}")
    for finding in {f.rule: f for result in report.results for f in result.problems}.values():
        show(f"  {finding.rule}: {printable(finding.fix)}")


def _row(result: ScanResult) -> tuple[object, ...]:
    options = result.preflight.options if result.preflight else ()
    price = min((option.price for option in options if option.price), default=None)
    problems = sorted(result.problems, key=lambda finding: finding.status)
    notes = list(dict.fromkeys(map(_note, problems))) or list(map(str, result.differences))
    more = f" (and {len(notes) - 1} more)" if len(notes) > 1 else ""
    note = excerpt(notes[0], 200) + more if notes else ""
    return result.verdict, excerpt(result.url or result.place, 120), dollars(price), note


def _note(finding: Finding) -> str:
    return printable(f"{finding.rule}: {finding.message}")


def junit(report: ScanReport) -> bytes:
    """A FAIL is a failure, and an INCONCLUSIVE is an error, as is an interruption."""
    counts = report.verdicts
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        suites,
        "testsuite",
        name="guard402 scan",
        tests=str(len(report.results) + report.interrupted),
        failures=str(counts["FAIL"]),
        errors=str(counts["INCONCLUSIVE"] + report.interrupted),
        time=f"{report.seconds:.3f}",
    )
    for result in report.results:
        _add_case(suite, result)
    if report.interrupted:
        case = ElementTree.SubElement(suite, "testcase", classname="scan", name="the rest")
        ElementTree.SubElement(case, "error", message="the scan was interrupted")
    ElementTree.indent(suites)
    document: bytes = ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _add_case(suite: ElementTree.Element, result: ScanResult) -> None:
    case = ElementTree.SubElement(
        suite,
        "testcase",
        classname=result.place,
        name=printable(result.url or result.place),
        time=f"{result.preflight.seconds if result.preflight else 0:.3f}",
    )
    if result.problems:
        first = min(result.problems, key=lambda finding: finding.status)
        tag = "failure" if result.verdict == "FAIL" else "error"
        element = ElementTree.SubElement(case, tag, type=first.rule, message=_note(first))
        element.text = "\n".join(f"{_note(f)}. {printable(f.fix)}" for f in result.problems)
