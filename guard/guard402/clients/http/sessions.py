"""For a session that has no transport to replace, so that the guard takes over its methods."""

from typing import Any

from guard402.clients.binding import HasBinding, check_rewrap


class GuardedSession:
    """A subclass has a method for each name in `takes_over`, which the session calls instead."""

    takes_over: tuple[str, ...]

    def __init__(self, guard: HasBinding, session: Any) -> None:
        self.guard, self._session = guard, session
        self._patches = {name: vars(session).get(name) for name in self.takes_over}

    @classmethod
    def install(cls, guard: HasBinding, session: Any) -> None:
        if installed := vars(session).get("_guard402"):
            check_rewrap(installed.guard, guard)
            installed.guard = guard  # Replace a guard, and never nest it.
            return
        guarded = cls(guard, session)
        methods = {name: getattr(guarded, name) for name in cls.takes_over}
        vars(session).update(methods, _guard402=guarded)

    def _original(self, name: str) -> Any:
        """Looked up for each call, since instrumentation may patch the class at any time."""
        if patch := self._patches[name]:
            return patch
        method = getattr(type(self._session), name)
        return method.__get__(self._session) if hasattr(method, "__get__") else method  # a mock


class StandIn:
    """Passes for a body's stream. A subclass steps in where that is read or closed."""

    _real: Any

    def __init__(self, real: Any, **own: Any) -> None:
        vars(self).update(own, _real=real)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)
