"""Findings, and the named reasons that they come from."""

from dataclasses import dataclass
from typing import Literal

from guard402.model.errors import GuardError
from guard402.model.json_form import JsonForm

FindingStatus = Literal["PASS", "FAIL", "INCONCLUSIVE"]

SELLER_MUST_FIX = "Only the seller can mend this: report it to them, or use another seller."


@dataclass(frozen=True, slots=True)
class Finding(JsonForm):
    """What one rule found in a challenge.

    Attributes:
        rule: The rule's slug, such as "price-rise". `guard402 rules` explains each one.
        status: "PASS", "FAIL", or "INCONCLUSIVE" if the rule could not tell.
        blocking: Whether this finding stops a payment.
        message: What the rule found, as a lower-case clause.
        fix: What to do about it. It is empty if the rule passed.
        option: The index in the challenge's `accepts` of the option that it concerns, or None if it
            is not about one option.
    """

    rule: str
    status: FindingStatus
    blocking: bool
    message: str
    fix: str = ""
    option: int | None = None

    def about(self, option: int) -> "Finding":
        """Returns a copy of this finding that concerns the option with this index."""
        return Finding(self.rule, self.status, self.blocking, self.message, self.fix, option)


@dataclass(frozen=True, slots=True)
class Reason:
    """A slug, what it means, and the usual way out. `guard402 rules` prints these.

    A message is a lower-case clause with no full stop, so that it reads after "Refused to pay X:".
    """

    slug: str
    effect: Literal["blocking", "held", "advisory", "alert"]
    summary: str
    fix: str

    def passed(self, message: str) -> Finding:
        return Finding(self.slug, "PASS", False, message)

    def failed(self, message: str, fix: str = "", *, blocking: bool | None = None) -> Finding:
        return self._finding("FAIL", message, fix, blocking)

    def unknown(self, message: str, fix: str = "", *, blocking: bool | None = None) -> Finding:
        return self._finding("INCONCLUSIVE", message, fix, blocking)

    def error(self, message: str) -> GuardError:
        """Returns the error that a scheme or a wallet raises to refuse for this reason."""
        return GuardError(self.slug, message, self.fix)

    def _finding(
        self, status: FindingStatus, message: str, fix: str, blocking: bool | None
    ) -> Finding:
        if blocking is None:
            blocking = self.effect in ("blocking", "held")
        return Finding(self.slug, status, blocking, message, fix or self.fix)
