from guard402.model.codes import NETWORK_UNSUPPORTED
from guard402.model.findings import Finding, Reason
from guard402.model.text import quoted
from guard402.policy.rules.subject import Subject

RULE = Reason(
    "network",
    "blocking",
    "The option is on a network that the asset table covers.",
    NETWORK_UNSUPPORTED.fix,
)


def check(subject: Subject) -> Finding | None:
    if subject.option.network not in subject.assets.networks:
        return RULE.unknown(f"the network {quoted(subject.option.network)} is unknown")
    return RULE.passed("the network is known")
