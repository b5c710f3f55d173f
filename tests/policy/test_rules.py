"""What the rules say, and what they load. The corpus has their verdicts."""

import subprocess
import sys

from guard402.dialects.challenge import from_documents
from guard402.model.assets import AssetTable
from guard402.policy.rules import check_option
from guard402.schemes.registry import SCHEMES
from tests.shop import option


def test_an_amount_sent_as_a_number_is_called_one():
    challenge = from_documents({"accepts": [option() | {"amount": 10000}]}, None)
    findings = check_option(challenge, challenge.options[0], AssetTable(), None, SCHEMES)
    [message] = [finding.message for finding in findings if finding.rule == "amount"]
    assert "the JSON number 10000, not one string" in message


def test_a_seller_with_no_declaration_loads_no_bazaar_code():
    code = f"""
import sys
from guard402.policy.settings import Policy
from guard402.policy.screening import screen
from guard402.schemes.registry import SCHEMES
from guard402.dialects.challenge import from_documents
from guard402.model.request import describe_request
challenge = from_documents({{"accepts": [{option()!r}]}}, None)
assert screen(challenge, describe_request("GET", "https://a.test/"), Policy(), SCHEMES).quotes
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "guard402.policy.rules.bazaar_request" in loaded
    assert "guard402.policy.bazaar" not in loaded
