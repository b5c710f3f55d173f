"""Finds the program's OpenTelemetry providers, and keeps their faults away from payments."""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any, Literal, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
log = logging.getLogger("guard402")

_SIGNALS = {
    "tracer": ("opentelemetry.trace", "OTEL_PYTHON_TRACER_PROVIDER"),
    "meter": ("opentelemetry.metrics", "OTEL_PYTHON_METER_PROVIDER"),
}


def provider(kind: Literal["tracer", "meter"]) -> Any:
    """Returns the global provider, or None while the program has set none.

    Importing the API takes longer than a payment. A program that sets a provider in its code has
    imported it already, so we import it only for one that is named in the environment.
    """
    name, variable = _SIGNALS[kind]
    api = sys.modules.get(name) or (variable in os.environ and _imported(name))
    if not api:
        return None
    found = getattr(api, f"get_{kind}_provider")()
    is_placeholder = type(found).__module__.startswith(name)  # The API's own do nothing.
    return None if is_placeholder else found


@cache
def _imported(name: str) -> ModuleType | None:
    with suppress(ImportError):
        return import_module(name)
    return None


def never_raising(function: Callable[P, T]) -> Callable[P, T | None]:
    """Samplers, processors and exporters are the user's code, and run in the middle of ours."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            _warn_once(type(error).__name__)
            return None

    return call


@cache
def _warn_once(error: str) -> None:
    # No traceback: it would show the error that was on its way up, which may hold a URL.
    log.warning("OpenTelemetry raised %s. Payments go on, and may be missing from it.", error)
