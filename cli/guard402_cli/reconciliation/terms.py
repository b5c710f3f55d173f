"""What each code of the criteria means, for a reader who has not seen them."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Factor(NamedTuple):
    name: str
    shows: str


FACTORS = {
    "F1": Factor("Coverage", "How many steps the chain ties to their task."),
    "F2": Factor("Anchored share by value", "How much of the money the chain ties to a task."),
    "F3": Factor("Unpriced residue", "Steps that have usage, but no price for it."),
    "F4": Factor("Unmetered residue", "Steps that do not say what they used."),
    "F5": Factor("Task-key binding", "Steps that name a task, and how many of them prove it."),
    "F6": Factor("Reconciliation", "Whether the steps add up to the declared total."),
    "F7": Factor("Allocation", "Costs that tasks share, and costs that belong to no task."),
    "F8": Factor("Observations", "What is odd in the record."),
    "F9": Factor("Retries and branches", "What repeated and alternative steps cost."),
}

MEANINGS = {
    "HOLDS EXACTLY": "The steps add up to the declared total.",
    "DOES NOT HOLD": "The steps do not add up to the declared total, or include a false payment.",
    "CANNOT CLOSE": "The sum cannot be checked: a step has no value, or no total is declared.",
    "ANCHORED": "The chain shows the payment as recorded, and its memo names this run and task.",
    "UNBOUND": "The chain shows the payment as recorded, but nothing in it names a task.",
    "ANCHOR-FAILED": "The chain, or the step's own settlement, contradicts the step.",
    "DOUBLE-CLAIM": "Two steps claim the same payment, so neither is believed.",
    "COULD-NOT-CHECK": "The transaction could not be read, so it is neither proved nor disproved.",
    "UNVERIFIED": "Only known tokens on Solana can be tied to a task, and this payment is in "
    "another. The chain may still confirm that it was made.",
    "SETTLEMENT-ANCHORED": "Money that the chain ties to the task.",
    "OPERATOR-ASSERTED": "Money that is filed under a task on the word of the record's author.",
    "UNALLOCATED": "A cost that belongs to no task.",
    "PRICED": "The step has usage, and a price that others can check.",
    "PRICED-ASSERTED": "The step has usage, and a price that only the record's author vouches for.",
    "UNPRICED": "The step has usage, but no price for it.",
    "UNMETERED": "The step does not say what it used.",
    "PS-1": "The price is from a published list.",
    "PS-2": "The price is the payment itself.",
    "PS-3": "The price is from the author's own sheet.",
    "K1": "Shared equally.",
    "K2": "Shared by each task's usage.",
    "K3": "Shared by the value of each task's priced steps.",
    "K4": "Shared by the time that each task's steps took.",
    "K5": "Shared by weights that the record gives.",
    "S1": "The payment is final on a public chain.",
    "S2": "Its memo binds it to the task.",
    "S3": "The payee took it only because of that memo.",
    "S4": "The task was fixed before it settled.",
    "S5": "No other step claims it.",
    "S6": "The record reveals the task that the memo stands for.",
    "S3-VERIFIED": "An attestor says that the payee insisted on the memo.",
    "S3-UNVERIFIED": "Nothing shows that the payee insisted on the memo. That is usual.",
    "hashed_key": "The memo holds a hash of the run and the task.",
    "clear_key": "The memo spells out the run and the task.",
    "counterparty_echo": "The memo spells them out, as the seller's own challenge did.",
}
_CODE = re.compile(rf"(?<![\w-])(?:{'|'.join(MEANINGS)})(?![\w-])")


def meanings_in(texts: Iterable[str]) -> dict[str, str]:
    used = set(_CODE.findall("\n".join(texts)))
    return {code: meaning for code, meaning in MEANINGS.items() if code in used}
