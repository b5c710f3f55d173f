from guard402.model.addresses import is_solana_address
from guard402.model.encoding import text_at
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.networks import SOLANA
from guard402.policy.rules.subject import Subject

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
