from guard402.model.findings import Finding, Reason
from guard402.model.networks import EVM
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "scheme",
    "blocking",
    "The option is `exact`, by EIP-3009 or a Solana transfer: one payment, with no token "
    "approval and no deposit.",
    "To pay it with another x402 client, put Guard(check_only=True) under that client.",
)


def check(subject: Subject) -> Finding | None:
    option, asset = subject.option, subject.asset
    if option.scheme != "exact":
        return RULE.unknown(f"guard402 does not sign the scheme {quoted(option.scheme)}")
    if option.family == EVM and option.method != "eip3009":
        return RULE.unknown(f"guard402 does not sign the transfer method {quoted(option.method)}")
    if asset and asset.standard == "permit2":
        return RULE.unknown(f"{asset.symbol} has no EIP-3009, so it would need a token approval")
    if option.flow not in ("authorization", "upfront"):
        return RULE.unknown(f"guard402 does not sign the payment flow {quoted(option.flow)}")
    return RULE.passed("the scheme is exact")
