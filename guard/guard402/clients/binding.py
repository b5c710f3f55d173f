"""What a wrapped client is bound to."""

from dataclasses import dataclass
from typing import Literal, Protocol

from guard402.purchase.ports import Attribution, Ports


@dataclass(frozen=True, slots=True)
class Binding:
    ports: Ports
    attribution: Attribution | None  # None under `check_only`, where another client signs
    on_error: Literal["raise", "respond"]


class HasBinding(Protocol):
    """A Guard or a Run. It is asked anew for each call, since the task may have changed."""

    def _binding(self) -> Binding: ...
