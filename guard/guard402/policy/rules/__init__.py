"""The rules that a payment and a preflight share. Each is a file with a `RULE` and a `check`."""

from guard402.model.assets import AssetTable
from guard402.model.challenge import Challenge
from guard402.model.findings import Finding
from guard402.model.option import Option
from guard402.model.request import RequestFacts
from guard402.policy.rules import (
    amount,
    asset,
    bazaar_request,
    declaration,
    description_length,
    header_body,
    header_size,
    network,
    payee,
    resource_url,
    scheme,
)
from guard402.policy.rules.subject import Rule, SchemeCatalogue, Subject

_ON_THE_OPTION: tuple[Rule, ...] = (declaration, network, scheme, asset, amount, payee)
_ON_THE_CHALLENGE: tuple[Rule, ...] = (
    header_body,
    resource_url,
    bazaar_request,
    description_length,
    header_size,
)


def all_rules(schemes: SchemeCatalogue) -> tuple[Rule, ...]:
    """The general rules and the schemes' own, in the order in which they report."""
    return (*_ON_THE_OPTION, *schemes.rules, *_ON_THE_CHALLENGE)


def check_option(
    challenge: Challenge,
    option: Option,
    assets: AssetTable,
    request: RequestFacts | None,
    schemes: SchemeCatalogue,
) -> list[Finding]:
    """Returns the finding of every rule that applies to one option, including the passes."""
    token = assets.find(option.network, option.asset)
    subject = Subject(challenge, option, token, assets, request, schemes)
    findings = []
    for rule in all_rules(schemes):
        finding = rule.check(subject)
        if finding is not None:
            findings.append(finding.about(option.index))
            if rule is declaration and finding.blocking:
                break  # The other rules would only repeat that fields are missing.
    return findings
