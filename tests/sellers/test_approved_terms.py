"""The payment that a spot check approves."""

from guard402.dialects.challenge import from_documents
from guard402.model.request import describe_request
from guard402.policy.screening import screen
from guard402.policy.settings import Policy
from guard402.schemes.registry import SCHEMES
from guard402.sellers.approved_terms import ApprovedTerms
from tests.shop import URL, option


def test_its_json_has_every_field_of_402xagents_payment():
    challenge = from_documents({"accepts": [option(10_000)]}, None)
    [quote] = screen(challenge, describe_request("GET", URL), Policy(), SCHEMES).quotes
    payment = ApprovedTerms.of(quote, probed_at=0).to_json()
    assert {"network", "asset", "pay_to", "deadline", "deadline_source", "scheme"} <= payment.keys()
    assert payment["amount"] == {"atomic": "10000", "usd": "0.01"}
    assert (payment["amount_atomic"], payment["amount_usd"]) == ("10000", "0.01")
    assert payment["asset_is_usdc"] is True
