"""What a command tells the gateway."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from guard402.serving.gateway.admission import Admission, Call, stored_agents
from guard402.serving.gateway.refusal import Refusal
from guard402.serving.gateway.upstream import Pool

# Answers through `call.incoming`, or raises Refusal. It is cancelled if the agent hangs up.
Route = Callable[[Call, Pool], Awaitable[None]]


def _ignore(event: object) -> None:
    pass


@dataclass(frozen=True, slots=True)
class Options:
    """Payments and refusals to pay are told to the guard's own callbacks.

    Attributes:
        host: The address to listen on.
        port: 0 picks a free one.
        allow_private: Lets agents reach addresses that are not public.
        tunnel: Patterns of hosts that are never decrypted.
        names: Host names by which agents reach the gateway, other than `host` and localhost.
        own_ports: Further ports of this process, such as the console's, that no agent may reach.
        admission: Says what a token stands for.
        routes: The gateway's own paths, such as "/mcp", each with what answers an admitted call.
        on_request: Is given the origin of each admitted request and undecrypted tunnel.
        on_refusal: Is given each of the gateway's own refusals.
    """

    host: str = "127.0.0.1"
    port: int = 0
    allow_private: bool = False
    tunnel: Sequence[str] = ()
    names: Sequence[str] = ()
    own_ports: Collection[int] = ()
    admission: Admission = stored_agents
    routes: Mapping[str, Route] = field(default_factory=dict)
    on_request: Callable[[str], object] = _ignore
    on_refusal: Callable[[Refusal], object] = _ignore
