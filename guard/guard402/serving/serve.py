"""`guard402 serve`: a gateway for the stored agents, until a signal stops it."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from guard402.facade.reloading import LiveGuard
from guard402.io.folders import state_folder
from guard402.io.runtime import ASYNC
from guard402.model.json_form import JsonForm
from guard402.model.limits import DAY
from guard402.serving.console.server import open_console
from guard402.serving.gateway.admission import Call
from guard402.serving.gateway.certificates import Authority
from guard402.serving.gateway.options import Options as Options
from guard402.serving.gateway.options import Route
from guard402.serving.gateway.server import open_gateway
from guard402.serving.gateway.upstream import Pool

_CA_SECONDS = 800 * DAY  # Apple's clients refuse a certificate that lasts over 825 days.


@dataclass(frozen=True, slots=True)
class Ready(JsonForm):
    gateway: str
    console: str
    ca: str


def serve(
    guards: LiveGuard,
    options: Options,
    console_port: int,
    ca: Path | None,
    on_ready: Callable[[Ready], None],
) -> None:
    """Blocks until SIGTERM or Ctrl-C. A second signal cuts the wait for open calls short."""
    # The config may come to allow any host, so the CA is limited to none.
    authority = Authority(None, _CA_SECONDS)
    options = replace(options, routes={"/mcp": _McpOnFirstUse(), **options.routes})

    async def run(stop: anyio.Event) -> None:
        async with open_gateway(guards, authority, options) as url:
            bundle = (ca or _usual_bundle(url)).absolute()
            authority.write_bundle(bundle)
            on_ready(Ready(url, console.url, str(bundle)))
            await stop.wait()

    with open_console(guards, console_port) as console:
        options = replace(options, own_ports=[console.port])
        anyio.run(_until_signalled, run)


class _McpOnFirstUse:
    """The MCP SDK takes a second to import, which a gateway that nobody asks for it is spared."""

    _answer: Route | None = None

    async def __call__(self, call: Call, pool: Pool) -> None:
        if self._answer is None:
            module = await ASYNC.call(import_module, "guard402.serving.gateway.mcp")
            self._answer = self._answer or module.McpRoute().answer
        await self._answer(call, pool)


def _usual_bundle(url: str) -> Path:
    """Named for the port, since several gateways may share a home."""
    state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return state_folder() / f"gateway-{urlsplit(url).port}-ca.pem"


async def _until_signalled(run: Callable[[anyio.Event], Awaitable[None]]) -> None:
    stop, scope = anyio.Event(), anyio.CancelScope()

    def on_signal() -> None:
        if stop.is_set():
            scope.cancel()
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    with scope:
        await run(stop)
