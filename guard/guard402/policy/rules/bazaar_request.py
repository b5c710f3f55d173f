from dataclasses import replace
from typing import TYPE_CHECKING

from guard402.model.digests import digest
from guard402.model.findings import Finding, Reason
from guard402.model.request import RequestFacts
from guard402.policy.rules.subject import Subject

if TYPE_CHECKING:
    from guard402.policy.bazaar.declaration import Declaration

CACHED_RESULTS = 1024

RULE = Reason(
    "bazaar-request",
    "advisory",
    "The request has the method, query and body that the seller's Bazaar declaration asks for. "
    "A miss blocks when the seller charges up front, since a rejected request is then paid for.",
    "Change the request to match the seller's declaration, or the seller is likely to reject it.",
)
_UNCHECKED = "Compare the request with the seller's documentation yourself."

# The cache's keys are digests, so that it keeps no request bodies and no schemas in memory.
_results: dict[tuple[object, ...], Finding] = {}


def check(subject: Subject) -> Finding | None:
    request = subject.request
    if request is None or request.scheme not in ("http", "https"):
        return None
    extensions, raw_option = subject.challenge.extensions, subject.option.raw
    if "bazaar" not in extensions and "outputSchema" not in raw_option:
        return None
    from guard402.policy.bazaar.declaration import Declaration  # Only these sellers need it.

    declaration = Declaration.find(extensions, raw_option)
    if declaration is None:
        return None
    in_option = declaration.schema is None
    declared = digest(declaration.input) if in_option else subject.challenge.bazaar_digest
    key = declared, request.literal_fingerprint, request.content_type[:100], request.body is None
    finding = _results.get(key)
    if finding is None:
        if len(_results) >= CACHED_RESULTS:
            _results.clear()
        finding = _results[key] = _judge(declaration, request)
    if finding.status == "FAIL" and subject.option.flow == "upfront":
        message = f"{finding.message}, and the seller charges up front"
        return replace(finding, blocking=True, message=message)
    return finding


def _judge(declaration: "Declaration", request: RequestFacts) -> Finding:
    from guard402.policy.bazaar.schema import Undecidable

    try:
        problem = declaration.problem(request)
    except Undecidable as error:
        return RULE.unknown(str(error), _UNCHECKED)
    except Exception:
        # A declaration may hold any JSON in any place, and none of it may stop a payment.
        return RULE.unknown("the seller's declaration is malformed", _UNCHECKED)
    return RULE.failed(problem) if problem else RULE.passed("the request fits the declaration")
