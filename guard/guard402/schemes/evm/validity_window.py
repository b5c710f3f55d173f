from guard402.model import limits
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.networks import EVM
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "validity-window",
    "blocking",
    f"An EVM option allows at least {limits.SHORTEST_VALIDITY_SECONDS} s to settle. Facilitators "
    "need 6 s to be left.",
    SELLER_MUST_FIX,
)


def check(subject: Subject) -> Finding | None:
    option = subject.option
    declared = option.raw.get("maxTimeoutSeconds")
    # A Solana payment lives as long as its blockhash, whatever the option says.
    if option.family != EVM or declared is None:
        return None
    if option.timeout is None:
        return RULE.failed(f"maxTimeoutSeconds is {quoted(declared)}, not a number of seconds")
    if option.timeout < limits.SHORTEST_VALIDITY_SECONDS:
        return RULE.failed(
            f"the window of {quoted(declared)} s is under {limits.SHORTEST_VALIDITY_SECONDS} s"
        )
    return RULE.passed("the window is long enough to settle")
