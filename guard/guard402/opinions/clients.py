"""The services' clients, each bound to a guard that pays its fees.

Every method has an async twin, with an `a` before its name.
"""

from typing import Protocol

from guard402.io.runtime import HttpRuntime
from guard402.model.errors import InputError
from guard402.opinions.fees import FeeCourier
from guard402.opinions.services import agent, readiness
from guard402.opinions.services.answers import ServiceAnswer
from guard402.opinions.services.client import ServiceCall
from guard402.opinions.services.quote_diff import QuoteDiffService
from guard402.opinions.services.reconciliation import ReconcileService
from guard402.opinions.settings import ServiceSettings


class FeePayer(Protocol):
    """A Guard, or the purchase that asks."""

    def _courier(self) -> FeeCourier: ...


class _CourierOf:
    """Asks anew for each call, since the caller's task may have changed."""

    def __init__(self, guard: FeePayer) -> None:
        self._guard = guard

    async def send(self, call: ServiceCall, runtime: HttpRuntime) -> ServiceAnswer:
        return await self._guard._courier().send(call, runtime)


class AgentClient(agent.AgentService):
    """402xAgent."""

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(*_client_arguments(guard, "agent", url, agent.URL))


class ReadinessClient(readiness.ReadinessService):
    """The readiness preflight."""

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(*_client_arguments(guard, "readiness", url, readiness.URL))


class QuoteDiffClient(QuoteDiffService):
    """The quote diff. Its URL is given here or in the guard's settings."""

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(*_client_arguments(guard, "quote_diff", url))


class ReconcileClient(ReconcileService):
    """The reconciliation service. Its URL is given here or in the guard's settings."""

    def __init__(self, guard: FeePayer, url: str | None = None) -> None:
        super().__init__(*_client_arguments(guard, "reconcile", url))


def _client_arguments(
    guard: FeePayer, name: str, url: str | None, published: str | None = None
) -> tuple[_CourierOf, str, str | None]:
    own: ServiceSettings = getattr(guard._courier().settings, name)
    chosen = ServiceSettings(url=url).url or own.url or published
    if chosen is None:
        message = "This service's host is unpublished, and no URL is set for it."
        raise InputError("bad_setting", message, f"Set url under [opinions.{name}] in the config.")
    return _CourierOf(guard), chosen, own.pay_to
