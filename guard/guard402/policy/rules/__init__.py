"""The rules that the transport and the shell share: one a file, each a `RULE` and a `check`.

A `check` returns None when its rule does not apply.
"""

from typing import Protocol

from guard402.model.assets import AssetTable
from guard402.model.challenge import Challenge
from guard402.model.findings import Finding, Reason
from guard402.model.option import Option
from guard402.model.request import RequestFacts
from guard402.policy.rules import (
    amount,
    asset,
    bazaar_request,
    declaration,
    description_length,
    eip712_domain,
    fee_payer,
    header_body,
    header_size,
    memo,
    network,
    payee,
    resource_url,
    scheme,
    validity_window,
)
from guard402.policy.rules.subject import Subject


class Rule(Protocol):
    RULE: Reason

    def check(self, subject: Subject) -> Finding | None: ...


RULES: tuple[Rule, ...] = (
    declaration,
    network,
    scheme,
    asset,
    amount,
    payee,
    eip712_domain,
    validity_window,
    fee_payer,
    memo,
    header_body,
    resource_url,
    bazaar_request,
    description_length,
    header_size,
)


def check_option(
    challenge: Challenge, option: Option, assets: AssetTable, request: RequestFacts | None
) -> list[Finding]:
    """What every rule that applies makes of one option, passes included."""
    subject = Subject(challenge, option, assets.find(option.network, option.asset), assets, request)
    findings = []
    for rule in RULES:
        finding = rule.check(subject)
        if finding is not None:
            findings.append(finding.about(option.index))
            if rule is declaration and finding.blocking:
                break  # The other rules would only repeat that fields are missing.
    return findings
