from guard402.model.findings import Finding, Reason
from guard402.model.networks import network_name
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "asset",
    "blocking",
    "The token is a known dollar stablecoin, so that its amount can be held to a budget.",
    "If the token is worth one dollar, list it in policy.assets.",
)


def check(subject: Subject) -> Finding | None:
    option = subject.option
    if subject.asset:
        return RULE.passed(f"the token is {subject.asset.symbol}")
    if option.network not in subject.assets.networks:
        return None
    return RULE.unknown(
        f"the token {quoted(option.asset)} on {network_name(option.network)} is unknown"
    )
