from guard402.model.addresses import FAMILIES
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.option import declared_amounts
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "amount",
    "blocking",
    "The amount is one string of digits, above zero, that the token can move.",
    SELLER_MUST_FIX,
)


def check(subject: Subject) -> Finding | None:
    option = subject.option
    if option.family not in FAMILIES:
        return None
    if option.amount is None:
        declared = " and ".join(map(_shown, declared_amounts(option.raw))) or "missing"
        return RULE.failed(f"the amount is {declared}, not one string of atomic units")
    if option.amount == 0:
        return RULE.failed("the amount is zero")
    if option.amount.bit_length() > FAMILIES[option.family].amount_bits:
        return RULE.failed("the amount is more than the token can hold")
    return RULE.passed("the amount is a whole number of atomic units")


def _shown(amount: object) -> str:
    return ("the JSON number " if type(amount) in (int, float) else "") + quoted(amount)
