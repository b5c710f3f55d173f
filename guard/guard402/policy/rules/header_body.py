from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.option import Option
from guard402.model.text import excerpt
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "header-body",
    "blocking",
    "When the header and the body both carry an option, they agree on its amount and payee.",
    SELLER_MUST_FIX,
)


def check(subject: Subject) -> Finding | None:
    option, challenge = subject.option, subject.challenge
    twins = [twin for twin in challenge.body_options if twin.key == option.key]
    if not twins:
        return None
    if not any(_agree(option, twin) for twin in twins):
        # A key may repeat, and the body may list fewer options. Only a body option that
        # matches nothing in the header is a contradiction.
        siblings = [other for other in challenge.options if other.key == option.key]
        for twin in twins:
            if not any(_agree(sibling, twin) for sibling in siblings):
                return RULE.failed(f"the header asks {_terms(option)}, but the body {_terms(twin)}")
    return RULE.passed("the header and the body agree")


def _agree(option: Option, twin: Option) -> bool:
    """A term that the body leaves out contradicts nothing."""
    return twin.amount in (None, option.amount) and twin.payee in ("", option.payee)


def _terms(option: Option) -> str:
    return f"{option.amount} units for {excerpt(option.pay_to)}"
