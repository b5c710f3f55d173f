from guard402.checks.finding import SELLER_MUST_FIX, Finding, Reason
from guard402.checks.rules.subject import Subject
from guard402.protocol.addresses import is_solana_address
from guard402.protocol.encoding import text_at
from guard402.protocol.networks import SOLANA

RULE = Reason(
    "fee-payer",
    "blocking",
    "A Solana option names the facilitator that pays the network fee, and it is not our own key.",
    SELLER_MUST_FIX,
)


def check(subject: Subject) -> Finding | None:
    option = subject.option
    if option.family != SOLANA or option.scheme != "exact":
        return None
    if not is_solana_address(text_at(option.extra, "feePayer")):
        return RULE.failed("extra.feePayer is missing, or is not a Solana address")
    return RULE.passed("the fee payer is an address")
