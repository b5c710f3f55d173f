"""For a session that has no transport to replace, so that the guard takes over its methods."""

from typing import Any

from guard402.clients.binding import HasBinding, check_rewrap
from guard402.clients.http.delivery import Delivery
from guard402.clients.http.paid import pass_on_cost
from guard402.clients.http.redirects import Notes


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
        session = self._session
        return self._patches[name] or getattr(type(session), name).__get__(session)


class Call:
    """All hops of one call. Its end shows whether the last redirect was followed."""

    def __init__(self) -> None:
        self.notes: Notes = {}
        self.delivery: Delivery | None = None  # of the latest hop that was paid for
        self._cost = Exception()  # It keeps the note of a lost payment, and no traceback.

    def note_lost(self, error: BaseException) -> None:
        """A hop has raised. The library may try again, and then raise an error of its own."""
        pass_on_cost(self._cost, error)

    async def note_returned(self) -> None:
        delivery, self.delivery = self.delivery, None
        if delivery:
            await delivery.note_returned()

    async def note_raised(self, error: BaseException) -> None:
        """The caller gets no response, so what is undecided by now was not delivered."""
        pass_on_cost(error, error.__cause__)
        pass_on_cost(error, self._cost)
        delivery, self.delivery = self.delivery, None
        if delivery and not isinstance(error, GeneratorExit):
            await delivery.decide("interrupted")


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
