"""The root of guard402's exceptions, and those that any layer may raise."""

from importlib.util import find_spec
from typing import Any


class GuardError(Exception):
    """Something guard402 would not or could not do. `code` is stable; `fix` says what next."""

    def __init__(self, code: str, message: str, fix: str = "") -> None:
        super().__init__(f"{message}\n{fix}" if fix else message)
        self.code = code
        self.message = message
        self.fix = fix

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": str(self), "fix": self.fix}

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses have constructors of their own, and process pools pickle exceptions.
        return Exception.__new__, (type(self), *self.args), {**self.__dict__, "args": self.args}


class InputError(GuardError, ValueError):
    """A setting, an argument or a file from the user is wrong."""


class StoreError(GuardError):
    """The store could not be opened, read or written."""


class ChallengeError(GuardError):
    """A 402 claims to be x402, but is unreadable or past a limit."""


class MissingExtra(GuardError, ImportError):
    pass


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            message = f'This needs the {module} package: pip install "guard402[{extra}]"'
            raise MissingExtra("missing_extra", message)
