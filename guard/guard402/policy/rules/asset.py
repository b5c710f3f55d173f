from guard402.model.addresses import FAMILIES
from guard402.model.codes import ASSET_NOT_USDC
from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.networks import network_name
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "asset",
    "blocking",
    "The token is a known dollar stablecoin, so that its amount can be held to a budget.",
    ASSET_NOT_USDC.fix,
)


def check(subject: Subject) -> Finding | None:
    option = subject.option
    if subject.asset:
        return RULE.passed(f"the token is {subject.asset.symbol}")
    if option.network not in subject.assets.networks:
        return None
    family = FAMILIES.get(option.family)
    if family and not family.is_address(option.asset):
        message = f"the asset {quoted(option.asset)} is malformed: it is not an address"
        return RULE.failed(message, SELLER_MUST_FIX)
    return RULE.unknown(
        f"the token {quoted(option.asset)} on {network_name(option.network)} is unknown"
    )
