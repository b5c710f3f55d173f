"""Judges what the RPCs answered about a Solana payment. A reading's `head` is a finalized slot."""

from collections.abc import Sequence

from guard402.model.chain_evidence import (
    ADD_RPC,
    DISAGREEMENT,
    MIN_SOURCES,
    MOVED,
    NO_ANSWER,
    ChainVerdict,
    Mined,
    Question,
    Reading,
    final_after,
)

_ASK = "Ask with the payment's id or header."


def judge(question: Question, readings: Sequence[Reading]) -> ChainVerdict:
    """Returns the verdict. Any sign that the payment succeeded outranks every sign against."""
    if not readings:
        return NO_ANSWER
    seen = [reading.mined for reading in readings if reading.mined]
    for mined in seen:
        if mined.succeeded:
            return _succeeded(mined, readings)
    failed = next(iter(seen), None)
    if question.signed:
        return _not_paid(question, readings, failed)._replace(mined=failed)
    if failed is None:
        why = f"The RPCs do not show that transaction on this network, or not yet. {_ASK}"
        return ChainVerdict("pending", "tx_not_found", why)
    why = f"The transaction failed, and moved no tokens. {_ASK}"
    return ChainVerdict("not_landed", "tx_reverted", why, mined=failed, agreed=len(seen))


def _succeeded(mined: Mined, readings: Sequence[Reading]) -> ChainVerdict:
    agreeing = [reading for reading in readings if reading.mined == mined]
    # An RPC that lags, or that has pruned the transaction, does not contradict one that has it.
    caught_up = [reading for reading in readings if reading.head >= mined.block]
    if not mined.transfers:
        why = f"The transaction is no x402 payment in a token that guard402 knows. {_ASK}"
        verdict = ChainVerdict("unknown", "tx_without_transfer", why)
    elif any(r.used is False or r.mined not in (None, mined) for r in caught_up):
        verdict = ChainVerdict("pending", "sources_disagree", DISAGREEMENT)
    elif not any(reading in caught_up for reading in agreeing):
        why = "The payment is in a block that is not finalized yet. Ask again."
        verdict = ChainVerdict("pending", "low_confirmations", why)
    else:
        verdict = ChainVerdict("landed", "settled_onchain", MOVED)
    return verdict._replace(mined=mined, agreed=len(agreeing))


def _not_paid(
    question: Question, readings: Sequence[Reading], failed: Mined | None
) -> ChainVerdict:
    """Judges a payment that no RPC saw succeed.

    A node calls a blockhash invalid both when it has expired and when the node has yet to reach it.
    Any real blockhash is older than our signature on it, so a node that has finalized a block from
    well after the signing has reached it, and then invalid means expired. This relies on nothing
    that the seller said.
    """
    agreed = sum(reading.used is False for reading in readings)
    so_far = "Its transaction failed" if failed else "It is not on the chain so far"
    if question.valid_before is None:
        why = f"{so_far}. Only the ledger that signed it can tell whether that is final."
        return ChainVerdict("pending", "valid_before_unknown", why, agreed=agreed)
    final_at = final_after(question.valid_before)
    # Both the chain's clock and ours must be past the deadline. The deadline comes from our clock,
    # so if ours is slow, the chain's alone would cut the wait short.
    if any(r.usable is not False or min(r.head_time, r.read_at or 0) < final_at for r in readings):
        why = f"{so_far}, but its blockhash may still be used. Ask again after wait_until."
        return ChainVerdict(
            "pending", "authorization_still_valid", why, False, final_at, agreed=agreed
        )
    if agreed < min(MIN_SOURCES, len(readings)):
        why = "It can no longer land, but too few RPCs could search for it. Do not pay again."
        return ChainVerdict("unknown", "history_incomplete", f"{why} {ADD_RPC}", agreed=agreed)
    if agreed < MIN_SOURCES:
        why = f"One RPC says that it expired unpaid, and it takes two. {ADD_RPC}"
        return ChainVerdict("unknown", "single_source", why, agreed=agreed)
    reason, fate = (
        ("failed_and_expired", "failed") if failed else ("expired_unused", "never landed")
    )
    why = f"{agreed} RPCs agree that it {fate} and that its blockhash has expired."
    return ChainVerdict("not_landed", reason, why, True, agreed=agreed)
