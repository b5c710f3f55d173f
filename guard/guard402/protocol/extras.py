"""Optional dependencies."""

from importlib.util import find_spec

from guard402.protocol.errors import GuardError


class MissingExtra(GuardError, ImportError):
    pass


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            message = f'This needs the {module} package: pip install "guard402[{extra}]"'
            raise MissingExtra("missing_extra", message)
