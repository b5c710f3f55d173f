"""Each outcome of a status check, from readings alone."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guard402.chain.status import Inquiry, status_of
from guard402.model.chain_evidence import Mined, NonceEvent, Question, Reading, Transfer
from guard402.schemes.evm.verdict import judge

EXPIRY = 1_800_000_000
NONCE = Question("eip155:8453", ("token",), "payer", "nonce", valid_before=EXPIRY)
UNDATED = replace(NONCE, valid_before=None)
HASH = Question("eip155:8453", ("token",), transaction="tx")

TRANSFER = Transfer("token", "payer", "payee", 10, "nonce")
MINED = Mined("tx", 91, True, (TRANSFER,))  # 10 confirmations at block 100
BLANK = Reading("rpc", head=100, head_time=EXPIRY + 121)
UNUSED = BLANK._replace(used=False)
LAGGING = UNUSED._replace(head_time=EXPIRY + 120)
USED = BLANK._replace(used=True)
LOGGED = USED._replace(event=NonceEvent("used", "tx", 91))
PAID = LOGGED._replace(mined=MINED)
OVERPAID = PAID._replace(mined=MINED._replace(transfers=(TRANSFER._replace(amount=11),)))
CANCELED = USED._replace(event=NonceEvent("canceled", "tx", 91))
FOUND = BLANK._replace(mined=MINED)
REVERTED = BLANK._replace(mined=Mined("tx", 91, False))

OUTCOMES = [
    (NONCE, [], "unknown/chain_unavailable"),
    (NONCE, [CANCELED, CANCELED], "canceled/authorization_canceled"),
    (NONCE, [CANCELED, UNUSED], "canceled/canceled_sources_disagree"),
    (NONCE, [CANCELED, CANCELED, USED], "canceled/canceled_sources_disagree"),
    (NONCE, [CANCELED], "canceled/canceled_single_source"),
    (NONCE, [CANCELED, CANCELED._replace(head=99)], "canceled/canceled_low_confirmations"),
    (NONCE, [PAID, UNUSED], "pending/sources_disagree"),
    (NONCE, [PAID, CANCELED], "pending/sources_disagree"),
    (NONCE, [PAID, OVERPAID], "pending/sources_disagree"),
    (NONCE, [PAID, PAID._replace(head=99)], "pending/low_confirmations"),
    (NONCE, [PAID], "landed/settled_onchain"),
    (NONCE, [USED, PAID], "landed/settled_onchain"),
    (HASH, [FOUND, BLANK], "landed/settled_onchain"),
    (NONCE, [LOGGED, CANCELED], "unknown/event_without_receipt"),
    (NONCE, [USED, UNUSED, UNUSED], "unknown/nonce_used_tx_not_found"),
    (HASH, [REVERTED, REVERTED], "not_landed/tx_reverted"),
    (HASH, [REVERTED, BLANK], "pending/tx_not_found"),
    (HASH, [BLANK], "pending/tx_not_found"),
    (HASH, [BLANK._replace(mined=Mined("tx", 91, True))], "unknown/tx_without_transfer"),
    (NONCE, [UNUSED, UNUSED, BLANK], "unknown/sources_disagree"),
    (UNDATED, [UNUSED, UNUSED], "pending/valid_before_unknown"),
    (NONCE, [UNUSED, UNUSED, LAGGING], "pending/authorization_still_valid"),
    (NONCE, [UNUSED], "unknown/single_source"),
    (NONCE, [UNUSED, UNUSED], "not_landed/expired_unused"),
]


@pytest.mark.parametrize(
    ("question", "readings", "outcome"), OUTCOMES, ids=[o[2] for o in OUTCOMES]
)
def test_readings_give_their_outcome(question, readings, outcome):
    verdict = judge(question, readings)
    assert f"{verdict.status}/{verdict.reason}" == outcome
    assert verdict.safe_to_resign == outcome.endswith(("expired_unused", "authorization_canceled"))
    assert verdict.wait_until == (EXPIRY + 121 if outcome.endswith("still_valid") else None)


@given(st.lists(st.sampled_from([UNUSED, LAGGING, USED, LOGGED, PAID, CANCELED]), max_size=4))
def test_signing_again_is_safe_only_when_two_or_more_rpcs_all_say_so(readings):
    unanimous = len(readings) >= 2 and set(readings) in ({UNUSED}, {CANCELED})
    assert judge(NONCE, readings).safe_to_resign == unanimous


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([(10, "payee")], "match"),
        ([(20, "payee"), (10, "payee")], "match"),
        ([(20, "payee"), (10, "other")], "mismatch"),
        ([], "unknown"),
    ],
)
def test_terms_match_when_the_transfer_equals_one_that_was_signed(terms, expected):
    inquiry = Inquiry(replace(NONCE, terms=tuple(terms)), (PAID,))
    assert status_of(inquiry).terms_match == expected


def test_a_payment_from_outside_the_ledger_is_called_dead_for_one_named_token():
    assert "if it was signed for token on base" in judge(NONCE, [UNUSED, UNUSED]).why
    ours = replace(NONCE, terms_source="ledger")
    assert "if it was signed" not in judge(ours, [UNUSED, UNUSED]).why
