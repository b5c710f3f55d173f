"""Works out whom a call is booked to, from its client and from the `with` blocks around it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from guard402.model.labels import checked_label, run_key
from guard402.purchase.ports import Attribution

T = TypeVar("T")

# Each open task, innermost last, after what it labels: a run's key, or a guard's Scopes.
_tasks: ContextVar[tuple[tuple[object, str], ...]] = ContextVar("guard402_tasks", default=())


class _Scope(NamedTuple):
    agent: str | None = None
    run: str | None = None
    run_owner: str | None = None  # the agent that was in scope where the run was named


class Scopes:
    """One guard's scopes. `default_run` is GUARD402_RUN, for calls that name no other."""

    def __init__(self, default_run: str | None) -> None:
        self.default_run = default_run
        self._current = ContextVar("guard402_scope", default=_Scope())  # noqa: B039 - immutable

    def own_run(self, named: str | None) -> str | None:
        """Returns the run that a command's `--run` names for its agent alone.

        The default run is every agent's, so that naming an agent is no way out of its budget.
        """
        return None if named == self.default_run else named

    @contextmanager
    def enter(self, agent: str | None, run: str | None, task: str | None) -> Iterator[None]:
        scope = self._current.get()
        if agent is not None:
            checked_label("agent's name", agent)
            # Another agent's run must not pay for this one.
            scope = (
                scope._replace(agent=agent) if scope.run_owner in (None, agent) else _Scope(agent)
            )
        if run is not None:
            scope = _Scope(scope.agent, checked_label("run id", run), scope.agent)
        tasks = _tasks.get() if task is None else _with_task(self, task)
        with _set_to(self._current, scope), _set_to(_tasks, tasks):
            yield

    def attribution(self, agent: str | None = None, run: str | None = None) -> Attribution:
        """The arguments are what the client was wrapped with, which no scope replaces."""
        scope = self._current.get()
        if run is None and scope.run is not None:
            run = run_key(agent or scope.run_owner, scope.run)
        run = run or self.default_run
        tasks = [task for labelled, task in _tasks.get() if labelled in (self, run)]
        return Attribution(run, tasks[-1] if tasks else None, agent or scope.agent)


@contextmanager
def task_of_run(run: str, label: str) -> Iterator[None]:
    with _set_to(_tasks, _with_task(run, label)):
        yield


def _with_task(labelled: object, label: str) -> tuple[tuple[object, str], ...]:
    return (*_tasks.get(), (labelled, checked_label("task label", label)))


@contextmanager
def _set_to(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
