"""What a wrapped client is bound to."""

from dataclasses import dataclass
from typing import Literal, Protocol

from guard402.purchase.ports import Attribution, Ports


@dataclass(frozen=True, slots=True)
class Binding:
    ports: Ports
    attribution: Attribution | None  # None under another payer
    on_error: Literal["raise", "respond"]


class HasBinding(Protocol):
    """A Guard or a Run."""

    def _binding(self) -> Binding: ...
