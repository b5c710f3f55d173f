from guard402.model.addresses import FAMILIES
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "payee",
    "blocking",
    "The payee can receive money: a well-formed address, with no bad checksum, that is neither "
    "zero nor a token's own contract.",
    SELLER_MUST_FIX,
)


def check(subject: Subject) -> Finding | None:
    option, family = subject.option, FAMILIES.get(subject.option.family)
    if family is None:
        return None
    if not family.is_address(option.pay_to):
        return RULE.failed(f"the payee {quoted(option.pay_to)} is not an address")
    if option.pay_to == family.zero_address:
        return RULE.failed("the payee is the zero address")
    if family.has_bad_checksum(option.pay_to):
        return RULE.failed(f"the payee {option.pay_to} has a bad checksum, so it is mistyped")
    if option.payee == option.key.asset or subject.assets.find(option.network, option.pay_to):
        return RULE.failed("the payee is a token contract, where the money would be lost")
    return RULE.passed("the payee is a sound address")
