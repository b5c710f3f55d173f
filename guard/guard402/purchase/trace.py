"""The port through which telemetry follows one call's purchase."""

from contextlib import AbstractContextManager, nullcontext

from guard402.purchase.decision import Decision
from guard402.purchase.payment import Purchase


class Trace:
    """This one does nothing, and serves when nobody listens. No method may raise or suspend."""

    def running(self) -> AbstractContextManager[None]:
        """Surrounds the flow, up to the seller's answer. The content may be read after it."""
        return nullcontext()

    def note_decision(self, decision: Decision) -> None:
        """The call is held or refused, or is cleared for another payer."""

    def note_payment(self, purchase: Purchase, *, is_resend: bool) -> None:
        """A payment is committed, and is about to be sent. `note_ending` will follow."""

    def note_error(self, error: BaseException) -> None:
        """What is about to end the attempt."""

    def note_ending(self, purchase: Purchase, ending: str) -> None:
        """An attempt is over. `ending` is an `outcome.Ending`."""


NO_TRACE = Trace()
