from guard402.model.findings import Finding, Reason
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "eip712-domain",
    "blocking",
    "An EIP-3009 option declares the token's real signing domain. With another, it cannot settle.",
    "The seller must correct `extra` in this option: report it to them.",
)


def check(subject: Subject) -> Finding | None:
    option, asset = subject.option, subject.asset
    if not (asset and option.scheme == "exact" and option.method == asset.standard == "eip3009"):
        return None
    expected = {"name": asset.eip712_name, "version": asset.eip712_version}
    for field, value in expected.items():
        declared = option.extra.get(field)
        if declared is not None and str(declared) != value:
            return RULE.failed(
                f"the EIP-712 {field} is {quoted(declared)}, but {asset.symbol} signs "
                f"as {quoted(value)}"
            )
    contract = option.extra.get("verifyingContract")
    if contract and str(contract).lower() != asset.address.lower():
        return RULE.failed(f"the EIP-712 contract is {quoted(contract)}, not the token")
    missing = [field for field in expected if option.extra.get(field) is None]
    if missing:
        # v2 facilitators refuse this. The original v1 facilitator looks the domain up itself.
        return RULE.failed(
            f"the option declares no EIP-712 {' or '.join(missing)}",
            blocking=subject.challenge.version > 1,
        )
    return RULE.passed("the EIP-712 domain is the token's")
