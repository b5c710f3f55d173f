from guard402.model import limits
from guard402.model.findings import Finding, Reason
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "description-length",
    "advisory",
    f"The description has at most {limits.DESCRIPTION_CHARACTERS} characters. Some facilitators "
    "reject a payment that echoes a longer one, and give no reason.",
    "guard402 leaves it out of its payment. If that is still rejected, ask the seller to shorten "
    "it.",
)


def check(subject: Subject) -> Finding | None:
    length = len(subject.challenge.description(subject.option))
    if length > limits.DESCRIPTION_CHARACTERS:
        message = f"the description has {length} characters, over {limits.DESCRIPTION_CHARACTERS}"
        return RULE.failed(message)
    return RULE.passed("the description is short enough") if length else None
