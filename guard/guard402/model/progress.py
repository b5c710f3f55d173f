"""How a long job reports its progress."""

from collections.abc import Callable
from typing import Any

Progress = Callable[[int, int], Any] | None  # is given `done` and `total`
