from guard402.model.addresses import has_bad_checksum, is_evm_address, is_solana_address
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.networks import EVM, SOLANA
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "payee",
    "blocking",
    "The payee can receive money: a well-formed address, with no bad checksum, that is neither "
    "zero nor a token's own contract.",
    SELLER_MUST_FIX,
)
_WELL_FORMED = {EVM: is_evm_address, SOLANA: is_solana_address}
_ZERO = ("0x" + "0" * 40, "1" * 32)


def check(subject: Subject) -> Finding | None:
    option = subject.option
    if option.family not in _WELL_FORMED:
        return None
    if not _WELL_FORMED[option.family](option.pay_to):
        return RULE.failed(f"the payee {quoted(option.pay_to)} is not an address")
    if option.pay_to in _ZERO:
        return RULE.failed("the payee is the zero address")
    if option.family == EVM and has_bad_checksum(option.pay_to):
        return RULE.failed(f"the payee {option.pay_to} has a bad checksum, so it is mistyped")
    if option.payee == option.key.asset or subject.assets.find(option.network, option.pay_to):
        return RULE.failed("the payee is a token contract, where the money would be lost")
    return RULE.passed("the payee is a sound address")
