from guard402.checks.finding import Finding, Reason
from guard402.checks.rules.subject import Subject

MAX_CHARACTERS = 500

RULE = Reason(
    "description-length",
    "advisory",
    f"The description has at most {MAX_CHARACTERS} characters. Some facilitators reject a "
    "payment that echoes a longer one, and give no reason.",
    "If the payment is rejected, ask the seller to shorten the description.",
)


def check(subject: Subject) -> Finding | None:
    length = len(subject.challenge.description(subject.option))
    if length > MAX_CHARACTERS:
        return RULE.failed(f"the description has {length} characters, over {MAX_CHARACTERS}")
    return RULE.passed("the description is short enough") if length else None
