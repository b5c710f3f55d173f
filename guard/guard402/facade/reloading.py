"""Lets a long-running command follow its config file."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os.path import isfile
from typing import Any, Self

from guard402.alerts.dispatch import Dispatcher
from guard402.facade import keys
from guard402.facade.config import (
    KEY_SETTINGS,
    Config,
    ConfigPath,
    config_path,
    load_config,
    parse_config,
    with_environment,
)
from guard402.facade.guard import Guard
from guard402.io.input_files import read_settings
from guard402.model import reasons
from guard402.model.errors import GuardError, InputError
from guard402.purchase.decision import Alert
from guard402.store import store_at

_SETTLE_SECONDS = 0.2
_SETTLE_READS = 5
# Another store would forget what was spent and what is open, and another key may need a passphrase.
_NEED_A_RESTART = ("store", *KEY_SETTINGS)


class LiveConfig:
    """The last good version of the config. One thread at a time may refresh it."""

    def __init__(self, path: ConfigPath) -> None:
        self._file = config_path(path)
        self._seen = self._version()  # First, so that a change during the load is not missed.
        self.current = load_config(path)

    def refresh(self, apply: Callable[[Config], None]) -> None:
        """Calls `apply` if the file has changed. Blocks briefly if so.

        A version that is bad, or for which `apply` raises GuardError, gets one alert.
        """
        version = self._settled_version()
        if version == self._seen:
            return
        self._seen = version
        try:
            config = self._successor(*version)
            apply(config)
        except GuardError as error:
            self._alert(error)
        else:
            self.current = config

    def _settled_version(self) -> tuple[str, str]:
        """Waits out a save, during which an editor may empty or move the file."""
        earlier = None
        for _ in range(_SETTLE_READS):
            version = self._version()
            if version in (self._seen, earlier):
                return version
            earlier = version
            time.sleep(_SETTLE_SECONDS)
        return self._seen  # It is still being written, so a later call looks again.

    def _version(self) -> tuple[str, str]:
        """Returns the file's text, and why it cannot be read. One of the two is empty."""
        if not isfile(self._file):  # noqa: PTH113 - never raises. A pipe can be read only once.
            return "", "The file is gone."
        try:
            return read_settings(self._file, "config"), ""
        except InputError as error:
            return "", error.message

    def _successor(self, text: str, problem: str) -> Config:
        if not text.strip():
            raise InputError("bad_config", problem or "The file is empty.")
        old, new = self.current, with_environment(parse_config(text, self._file))
        if fixed := [name for name in _NEED_A_RESTART if getattr(old, name) != getattr(new, name)]:
            raise InputError("bad_config", f"A change of {', '.join(fixed)} needs a restart.")
        return new

    def _alert(self, error: GuardError) -> None:
        cause = " ".join(error.message.removeprefix(f"{self._file}: ").split()).rstrip(".")
        reason, message = reasons.CONFIG_REJECTED, f"the earlier config stays in force: {cause}"
        # It is always logged, or whoever saved the file might believe that it applies.
        sinks = self.current.alerts.model_copy(update={"log": True})
        dispatch = Dispatcher(None, sinks, store_at(self.current.store))
        dispatch(Alert(reason.slug, str(self._file), message, reason.fix))


class LiveGuard:
    """A guard that is replaced when its config changes. Threads may share one.

    Call `refresh` before each call, and make the call inside `use`. With no `config`, the guard is
    never replaced.
    """

    def __init__(self, guard: Guard, config: LiveConfig | None = None, **arguments: Any) -> None:
        """`arguments` go to each later guard, on top of the config's."""
        self._config, self._arguments = config, arguments
        self._guard = guard
        self._calls = Counter({guard: 0})  # those in flight, for each guard that is still open
        self._counting, self._refreshing = threading.Lock(), threading.Lock()

    @classmethod
    def following(cls, config: LiveConfig, **overrides: Any) -> Self:
        """As `Guard.from_config`. The keys are unlocked now, and never again."""
        if "signers" not in overrides:
            overrides["signers"] = keys.signers(config.current.key_settings)
        return cls(Guard(**config.current.arguments | overrides), config, **overrides)

    def refresh(self) -> None:
        """Picks up a changed config, and closes replaced guards that no call uses. Blocks."""
        if self._config is None:
            return
        with self._refreshing:
            self._config.refresh(self._replace)
            for guard in self._take_retired():
                guard.close()

    @contextmanager
    def use(self) -> Iterator[Guard]:
        """Yields the newest guard, which stays open until the block ends. It never blocks."""
        with self._counting:
            guard = self._guard
            self._calls[guard] += 1
        try:
            yield guard
        finally:
            with self._counting:
                self._calls[guard] -= 1

    def close(self) -> None:
        with self._refreshing:
            for guard in list(self._calls):
                guard.close()

    def _replace(self, config: Config) -> None:
        guard = Guard(**config.arguments | self._arguments)
        with self._counting:
            self._guard, self._calls[guard] = guard, 0

    def _take_retired(self) -> list[Guard]:
        with self._counting:
            idle = [g for g, calls in self._calls.items() if not calls and g is not self._guard]
            for guard in idle:
                del self._calls[guard]
        return idle
