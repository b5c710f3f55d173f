"""What a report does not say. Every form of the report carries all of it."""

CAUSATION = (
    "An anchored binding shows that a payment carried a task's key when it settled. "
    "It does not prove that the task caused the payment, or was served by it."
)

LIMITS = (
    CAUSATION,
    "SETTLEMENT-ANCHORED marks a listed payment that was read, finalized, from a public chain, "
    "that matched the record exactly, and whose own memo names its run and task. That vouches for "
    "the payment alone, and not for the operator, the agent, the run or the task.",
    "Every other figure is OPERATOR-ASSERTED: the operator's word, filed under the run and the "
    "tasks that the operator chose.",
    "The chain says nothing of model tokens and other usage, or of provider accounts, cards, "
    "invoices and subscriptions. Usage without a price stays unpriced: no rate is estimated.",
    "Only the record with the hash in this report was examined. Nothing here is evidence about "
    "other steps, runs or wallets, and a payment that is missing here may still have been made.",
    "Totals add up what is listed, and anchored totals only what is listed, bound and settled. "
    "Do not quote any figure as the whole cost of a run or a task, as a percentage of that cost, "
    "or as a complete attribution.",
    "Nothing here says whether spending was needed, efficient, fairly priced or wasted. Retries "
    "and branches count at their full value.",
    "This looks back. It approves no spending, checks no budget, and takes the place of no "
    "control that acts before a payment.",
)
