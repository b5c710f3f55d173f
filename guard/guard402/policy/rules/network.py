from guard402.model.findings import Finding, Reason
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "network",
    "blocking",
    "The option is on a network that the asset table covers.",
    "If it is an EVM or Solana network that you use, list its dollar token in policy.assets.",
)


def check(subject: Subject) -> Finding | None:
    if subject.option.network not in subject.assets.networks:
        return RULE.unknown(f"the network {quoted(subject.option.network)} is unknown")
    return RULE.passed("the network is known")
