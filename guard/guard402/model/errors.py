"""The root of guard402's exceptions, and those that any layer may raise.

The whole tree is below. A class with a star is not exported: catch its parent, and read `code`.

    GuardError                 has `code`, `message` and `fix`
    ├── InputError             a setting, an argument or a file is wrong; also a ValueError
    │   └── PairRefused *      `diff` was not given two 402s for one resource
    ├── StoreError             the store could not be opened, read or written
    ├── PaymentRefused         nothing was sent for this challenge
    ├── PaymentFailed          the seller answered a payment with a 402
    ├── ServiceError           a hosted service gave no usable answer
    ├── MissingExtra *         an optional package is not installed; also an ImportError
    ├── ChallengeError *       a 402 is unreadable, or past a limit
    ├── AddressRefused *       the URL leads to an address that is not allowed
    ├── NothingToCapture *     `guard402 capture` met no challenge
    └── RpcError *             a chain's RPC gave no usable answer
        └── RpcRefusal *       the RPC answered with an error
    KeyboardInterrupt
    └── ScanInterrupted        Ctrl-C during a scan; has the results so far
"""

from importlib.util import find_spec
from typing import Any


class GuardError(Exception):
    """The base of guard402's errors: something that it would not or could not do.

    Attributes:
        code: A stable name for the cause, for programs to test.
        message: What happened.
        fix: What to do next. It may be empty.
    """

    def __init__(self, code: str, message: str, fix: str = "") -> None:
        super().__init__(f"{message}\n{fix}" if fix else message)
        self.code = code
        self.message = message
        self.fix = fix

    def to_json(self) -> dict[str, Any]:
        """Returns `code`, `message` and `fix` as a JSON object. This `message` includes the fix."""
        return {"code": self.code, "message": str(self), "fix": self.fix}

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses have constructors of their own, and process pools pickle exceptions.
        return Exception.__new__, (type(self), *self.args), {**self.__dict__, "args": self.args}


class InputError(GuardError, ValueError):
    """A setting, an argument or a file from the user is wrong. It is also a `ValueError`."""


class StoreError(GuardError):
    """The store could not be opened, read or written."""


class ChallengeError(GuardError):
    """A 402 claims to be x402, but is unreadable or past a limit."""


class MissingExtra(GuardError, ImportError):
    """A feature needs an optional package that is not installed."""


def require_extra(extra: str, *modules: str) -> None:
    """Raises `MissingExtra`, which says how to install `extra`, unless all `modules` are there."""
    for module in modules:
        if find_spec(module) is None:
            message = f'This needs the {module} package: pip install "guard402[{extra}]"'
            raise MissingExtra("missing_extra", message)
