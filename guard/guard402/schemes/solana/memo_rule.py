from guard402.model.findings import SELLER_MUST_FIX, Finding, Reason
from guard402.model.networks import SOLANA
from guard402.policy.rules.subject import Subject

MAX_BYTES = 256

RULE = Reason(
    "memo",
    "blocking",
    f"A memo that a Solana seller asks for is UTF-8 text of at most {MAX_BYTES} bytes.",
    SELLER_MUST_FIX,
)


def check(subject: Subject) -> Finding | None:
    memo = subject.option.extra.get("memo")
    if subject.option.family != SOLANA or memo in (None, ""):
        return None
    if not isinstance(memo, str) or any("\ud800" <= char <= "\udfff" for char in memo):
        return RULE.failed("extra.memo is not UTF-8 text")
    if len(memo.encode()) > MAX_BYTES:
        return RULE.failed(f"extra.memo is over {MAX_BYTES} bytes")
    return RULE.passed("the memo fits")
