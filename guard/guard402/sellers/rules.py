"""`guard402 rules`: lists and explains every rule and code, also for docs/reference/rules.md."""

from dataclasses import dataclass

from guard402.model import codes, reasons
from guard402.model.errors import InputError
from guard402.model.json_form import JsonForm
from guard402.model.settings import did_you_mean
from guard402.model.text import quoted
from guard402.policy.rules import all_rules
from guard402.schemes.registry import SCHEMES
from guard402.sellers.quality import QUALITY_CODES

GROUPS = {
    "rule": "Rules on a challenge, for payments and probes alike",
    "reason": "Other reasons for a refusal, a hold or an alert",
    "shell": "Findings of preflight and scan",
    "code": "Reason codes of check and the probe",
    "quality": "Quality codes of check",
}
EFFECTS = {
    "blocking": "the guard signs nothing for that option",
    "held": "the payment waits for approval",
    "advisory": "`preflight` fails it, and it stops no payment",
    "alert": "the guard pays, and tells you",
    "pay, skip, recheck": "the verdict of `check`",
    "note": "changes no verdict",
}


@dataclass(frozen=True, slots=True)
class Explanation(JsonForm):
    slug: str
    group: str
    effect: str
    summary: str
    fix: str


def catalogue() -> list[Explanation]:
    named = {
        "rule": [rule.RULE for rule in all_rules(SCHEMES)],
        "reason": list(reasons.REASONS.values()),
        "shell": list(codes.SHELL_RULES),
    }
    return [
        *(Explanation(r.slug, g, r.effect, r.summary, r.fix) for g in named for r in named[g]),
        *(Explanation(c.slug, "code", c.verdict, c.summary, c.fix) for c in codes.CODES.values()),
        *(Explanation(slug, "quality", "note", text, "") for slug, text in QUALITY_CODES.items()),
    ]


def explain(slug: str) -> Explanation:
    """Finds a rule or a code, whether it is spelled with hyphens or with underscores."""
    entries = {entry.slug: entry for entry in catalogue()}
    wanted = slug.strip().lower()
    for spelling in (wanted, wanted.replace("_", "-"), wanted.replace("-", "_")):
        if spelling in entries:
            return entries[spelling]
    message = f"There is no rule {quoted(slug)}. {did_you_mean(slug, list(entries))}"
    raise InputError("unknown_rule", message, "To list them: guard402 rules")
