from guard402.model.findings import Finding, Reason
from guard402.model.limits import KIB
from guard402.policy.rules.subject import Subject

MAX_KIB = 16

RULE = Reason(
    "header-size",
    "advisory",
    f"The challenge header is at most {MAX_KIB} KiB, the most that Node clients read by default.",
    "guard402 reads it, but other clients may not. The seller can trim its schemas and examples.",
)


def check(subject: Subject) -> Finding | None:
    size = subject.challenge.header_bytes
    if size > MAX_KIB * KIB:
        return RULE.failed(f"the challenge header has {size} bytes, over {MAX_KIB} KiB")
    return RULE.passed("the header is small enough") if size else None
