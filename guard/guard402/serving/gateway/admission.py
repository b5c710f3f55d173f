"""Who is asking: the token in a request, and the payer that it stands for."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, replace

from guard402.clients.binding import Binding
from guard402.facade.agent import Agent
from guard402.facade.guard import Guard
from guard402.facade.roster import TOKEN_PREFIX, agent_with_token
from guard402.facade.run import Run
from guard402.model.errors import InputError
from guard402.serving.gateway.incoming import Incoming
from guard402.serving.gateway.refusal import Refusal


@dataclass(frozen=True, slots=True)
class Admitted:
    """What a good token stands for."""

    payer: Guard | Agent | Run
    allow_hosts: tuple[str, ...] | None = None  # the agent's own
    may_name_run: bool = True


# Is asked for every request, on a thread, with the newest guard. None refuses the token.
Admission = Callable[[Guard, str], Admitted | None]


def stored_agents(guard: Guard, token: str) -> Admitted | None:
    stored = agent_with_token(guard, token)
    return stored and Admitted(Agent(guard._books, stored.name), stored.limits.allow_hosts)


@dataclass(frozen=True, slots=True)
class Call:
    """An admitted request. It stands for its payer too, with the request's own labels."""

    incoming: Incoming
    token: str
    guard: Guard
    admitted: Admitted
    binding: Binding

    @classmethod
    def labelled(cls, incoming: Incoming, token: str, guard: Guard, admitted: Admitted) -> "Call":
        run, task = incoming.header("guard402-run"), incoming.header("guard402-task")
        if run and not admitted.may_name_run:
            message = "This gateway books everything to one run, so Guard402-Run is refused."
            raise Refusal(400, "run_refused", message, "Use Guard402-Task to label a request.")
        try:
            with guard.scope(run=run or None, task=task or None):
                binding = admitted.payer._binding()
        except InputError as error:
            raise Refusal.of(400, error) from None
        return cls(incoming, token, guard, admitted, replace(binding, on_error="respond"))

    @property
    def _own_agent(self) -> str | None:
        return self.binding.attribution.agent

    def _binding(self) -> Binding:
        return self.binding


def proxy_token(incoming: Incoming) -> str | None:
    return credential_in(incoming.header("proxy-authorization")) or incoming.header(
        "guard402-token"
    )


def direct_token(incoming: Incoming) -> str | None:
    """An SDK may send two keys, of which one is the seller's own."""
    keys = [credential_in(incoming.header("authorization")), incoming.header("x-api-key") or ""]
    ours = [key for key in keys if key.startswith(TOKEN_PREFIX)]
    return incoming.header("guard402-token") or next(filter(None, [*ours, *keys]), None)


def credential_in(authorization: str | None) -> str:
    """A bearer token, or the password of a login, or its name if it has no password."""
    scheme, _, credential = (authorization or "").partition(" ")
    if scheme.lower() != "basic":
        return credential.strip() if scheme.lower() == "bearer" else ""
    try:
        name, _, password = base64.b64decode(credential).decode().partition(":")
    except ValueError:
        return ""
    return password or name


def no_entry(token: str | None, *, as_proxy: bool) -> Refusal:
    status = 407 if as_proxy else 401
    if token:
        fix = "Its operator can make a new one: guard402 agents token NAME"
        return Refusal(status, "bad_token", "The token is unknown, replaced or revoked.", fix)
    fix = "Send it in Guard402-Token, or as the API key."
    if as_proxy:
        fix = "Put it in the proxy's URL: http://agent:TOKEN@HOST:PORT"
    return Refusal(status, "no_token", "The gateway needs an agent's token.", fix)
