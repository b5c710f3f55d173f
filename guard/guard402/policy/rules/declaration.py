from guard402.model.encoding import text_at
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "declaration",
    "blocking",
    "An option is an object that names its scheme, network, asset and payee.",
    SELLER_MUST_FIX,
)


def check(subject: Subject) -> Finding | None:
    raw = subject.option.raw
    if not isinstance(raw, dict):
        return RULE.failed("the option is not a JSON object")
    missing = [name for name in ("scheme", "network", "asset", "payTo") if not text_at(raw, name)]
    if missing:
        return RULE.failed(f"the option has no {' or '.join(missing)}")
    return RULE.passed("the option is complete")
