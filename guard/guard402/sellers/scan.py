"""`guard402 scan`: preflights many endpoints, and compares each with its listing."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from guard402.io.fan_out import fan_out
from guard402.io.runtime import on_a_thread
from guard402.model import codes, limits
from guard402.model.assets import Asset
from guard402.model.errors import InputError
from guard402.model.findings import Finding, FindingStatus
from guard402.model.json_form import JsonForm
from guard402.model.progress import Progress
from guard402.policy.rules import bazaar_request
from guard402.policy.settings import asset_table
from guard402.sellers.inspector import Inspector, StoreSetting
from guard402.sellers.listing import Difference, differences, listing_finding
from guard402.sellers.observation import TRY_POST
from guard402.sellers.preflight import PreflightResult, judge_preflight, verdict_of
from guard402.sellers.prober import Headers
from guard402.sellers.scan_entry import Entry
from guard402.sellers.scan_input import ScanSource, read_entries

CONCURRENCY = 32
PER_ORIGIN = 4

_ASK_FOR_POST = "If it takes POST: pass --allow-post for a listing, or name the method in the file."


@dataclass(frozen=True, slots=True)
class ScanResult(JsonForm):
    """What `scan` found at one endpoint.

    Attributes:
        place: Where the source names the endpoint, such as "line 3".
        problems: Every finding that is not a PASS.
        differences: How the live challenge differs from the listing.
        preflight: The full result, or None for an entry that cannot be used.
    """

    place: str
    problems: tuple[Finding, ...]
    differences: tuple[Difference, ...] = ()
    preflight: PreflightResult | None = None

    _also_json = ("url", "verdict")

    @property
    def verdict(self) -> FindingStatus:
        """The worst status among `problems`, or "PASS" if there are none."""
        return verdict_of(finding.status for finding in self.problems)

    @property
    def url(self) -> str | None:
        """The URL that was probed, or None for an entry that cannot be used."""
        return self.preflight.url if self.preflight else None


@dataclass(frozen=True, slots=True)
class ScanReport:
    """The results of `scan`, with their totals.

    Attributes:
        results: One for each endpoint that was scanned, in the order of the source.
        total: How many endpoints there were to scan.
        seconds: How long the scan took.
    """

    results: tuple[ScanResult, ...]
    total: int
    seconds: float

    @property
    def interrupted(self) -> bool:
        """Whether the scan stopped before it reached every endpoint."""
        return len(self.results) < self.total

    @property
    def verdict(self) -> FindingStatus:
        """The worst verdict of any endpoint. An interrupted scan is at best "INCONCLUSIVE"."""
        unscanned: list[FindingStatus] = ["INCONCLUSIVE"] if self.interrupted else []
        return verdict_of([*(result.verdict for result in self.results), *unscanned])

    @property
    def verdicts(self) -> dict[str, int]:
        """How many endpoints got each verdict."""
        counts = Counter[str](result.verdict for result in self.results)
        return {status: counts[status] for status in ("PASS", "FAIL", "INCONCLUSIVE")}

    @property
    def problems(self) -> dict[str, int]:
        """How many endpoints did not pass each rule."""
        return _ranked(rule for r in self.results for rule in {f.rule for f in r.problems})

    @property
    def differences(self) -> dict[str, int]:
        """How many endpoints differ from their listing in each way."""
        return _ranked(kind for r in self.results for kind in {d.kind for d in r.differences})

    def to_json(self) -> dict[str, Any]:
        """Returns the JSON object that `guard402 scan --json` prints."""
        return {
            "verdict": self.verdict,
            "summary": {
                "total": self.total,
                "scanned": len(self.results),
                "interrupted": self.interrupted,
                "seconds": round(self.seconds, 3),
                "verdicts": self.verdicts,
                "problems": self.problems,
                "differences": self.differences,
            },
            "results": [result.to_json() for result in self.results],
        }


class ScanInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a scan.

    Attributes:
        report: The results so far.
    """

    def __init__(self, report: ScanReport) -> None:
        super().__init__()
        self.report = report


def scan(
    source: ScanSource,
    *,
    concurrency: int = CONCURRENCY,
    per_origin: int = PER_ORIGIN,
    limit: int | None = None,
    allow_post: bool = False,
    headers: Headers = None,
    on_progress: Progress = None,
    allow_private: bool = False,
    timeout: float = limits.PROBE_SECONDS,
    assets: Iterable[Asset] = (),
    store: StoreSetting = None,
) -> ScanReport:
    """Preflights many endpoints at once, and compares each with what its source says of it.

    Args:
        source: A list of URLs, a page of a Bazaar listing as a mapping, the URL of a listing, or
            the Path of a file: URLs, CSV, a JSON list, TOML or a saved listing.
        concurrency: How many probes run at once.
        per_origin: How many of them may go to one origin.
        limit: Scans only this many endpoints, from the start of the source.
        allow_post: Sends a POST of `{}` where a listing declares POST, in place of a GET.
        headers: For the listing's URL, or for endpoints that all have one origin. Never stored.
        on_progress: Called with `(done, total)` before the first endpoint and after each.
        allow_private: Allows http, any port and private addresses.
        timeout: Seconds for one whole probe, redirects included.
        assets: Tokens to know besides the built-in ones.
        store: Where probes are recorded. None is the default store, and False records nothing.

    Returns:
        One result for each endpoint. An entry that cannot be used is a failed result.

    Raises:
        InputError: An argument or the source cannot be used, or it names no endpoints.
        GuardError: The listing could not be fetched, and another try may work.
        ScanInterrupted: Ctrl-C stopped the scan.
    """
    if not (1 <= concurrency <= limits.SCAN_THREADS and 1 <= per_origin <= limits.SCAN_THREADS):
        message = f"The concurrency and the per-origin limit are from 1 to {limits.SCAN_THREADS}."
        raise InputError("usage", message)
    if limit is not None and limit < 1:
        raise InputError("usage", "The limit is 1 or more.")
    began, report_progress = time.monotonic(), on_progress or (lambda done, total: None)
    results: dict[int, ScanResult] = {}

    def report() -> ScanReport:
        ordered = tuple(results[index] for index in sorted(results))
        return ScanReport(ordered, len(entries), time.monotonic() - began)

    with Inspector(allow_private, timeout, assets, store) as inspector:
        entries = read_entries(source, inspector.prober, allow_post, limit, headers)
        work = partial(_scan_entry, inspector)
        try:
            report_progress(0, len(entries))
            for index, result in fan_out(entries, work, _origin, concurrency, per_origin):
                results[index] = result
                report_progress(len(results), len(entries))
        except KeyboardInterrupt:
            raise ScanInterrupted(report()) from None
    return report()


async def ascan(source: ScanSource, *, on_progress: Progress = None, **options: Any) -> ScanReport:
    """Runs `scan` on a thread, with the same arguments, result and errors.

    `on_progress` is called on that thread. Once this is cancelled, no more probes start.
    """
    abandoned = threading.Event()

    def report_progress(done: int, total: int) -> None:
        if abandoned.is_set():
            raise InterruptedError
        if on_progress:
            on_progress(done, total)

    try:
        return await on_a_thread(scan)(source, on_progress=report_progress, **options)
    finally:
        abandoned.set()


def _origin(entry: Entry) -> str:
    return entry.target.describe().origin if entry.target else ""


def _scan_entry(inspector: Inspector, entry: Entry) -> ScanResult:
    if entry.target is None:
        return ScanResult(entry.place, (entry.problem,) if entry.problem else ())
    seen = inspector.inspect(entry.target, is_a_guess=entry.is_a_guess).seen
    # A listing gives no query and no body, so our bare request is not the seller's fault.
    ignored = () if entry.listed is None else (bazaar_request.RULE.slug,)
    result = judge_preflight(seen, entry.expected, inspector.policy, ignored)
    live = seen.challenge.options if seen.challenge else ()
    found = differences(entry.listed or (), live, asset_table(inspector.policy))
    findings = (*result.findings, listing_finding(found))
    problems = tuple(_for_scan(entry, f) for f in findings if f.status != "PASS")
    return ScanResult(entry.place, problems, tuple(found), result)


def _for_scan(entry: Entry, finding: Finding) -> Finding:
    """Softens "no paywall" if the route may take POST, as such routes often give a GET a 404."""
    if finding.rule == codes.NO_PAYWALL.slug and (entry.is_a_guess or finding.fix == TRY_POST):
        return replace(finding, status="INCONCLUSIVE", fix=_ASK_FOR_POST)
    return finding


def _ranked(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items(), key=lambda pair: (-pair[1], pair[0])))
