"""Opens a gateway, a token, a run and a CA for one command, and closes them when it ends."""

import os
import secrets
import ssl
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory

import anyio
from anyio.abc import TaskStatus
from anyio.from_thread import start_blocking_portal

from guard402.facade import keys
from guard402.facade.config import ConfigPath
from guard402.facade.guard import Guard
from guard402.facade.reloading import LiveConfig, LiveGuard
from guard402.facade.roster import agent_named, new_token, payer_named
from guard402.facade.run import Run
from guard402.io.http import tls_context
from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.model.money import parse_dollars
from guard402.serving.gateway.admission import Admitted
from guard402.serving.gateway.certificates import Authority, is_readable, trusted_roots
from guard402.serving.gateway.options import Options
from guard402.serving.gateway.server import open_gateway
from guard402.serving.launch.child import LaunchError, pending_end, run_child, signals_held
from guard402.serving.launch.environment import named_roots, through_gateway, without_secrets
from guard402.serving.launch.summary import Summary, Tally

_QUIET_STOP_SECONDS = 2.0  # The requests of a command that has ended take less to close.
_POLL_SECONDS = 0.05


@dataclass(frozen=True, slots=True)
class Launch:
    """The flags of `guard402 run`."""

    command: Sequence[str]
    budget: str | None
    agent: str | None
    run: str | None
    allow_private: bool
    tunnel: Sequence[str]
    config: ConfigPath


def launch(
    flags: Launch, on_withheld: Callable[[list[str]], None], on_waiting: Callable[[], None]
) -> Summary:
    """Runs the command to its end. Call it on the main thread, before any other has started.

    `on_withheld` is given the names of the user's own variables that the command does not get.
    `on_waiting` is called if the command leaves a process behind, with a request under way.
    """
    if flags.budget is not None:
        parse_dollars(flags.budget)  # A bad one is refused before anyone types a passphrase.
    config, tally = LiveConfig(flags.config), Tally()
    signers = keys.signers(config.current.key_settings)
    wallets = {signer.address for signer in signers}
    inherited, withheld = without_secrets(os.environ, config.current, wallets)
    if withheld:
        on_withheld(withheld)
    with signals_held():
        guards = LiveGuard.following(config, signers=signers, on_decision=tally.note_decision)
        with closing(guards), guards.use() as guard:
            _ = guard.frozen  # A store that cannot be used should stop us before the command runs.
            ticket = _Ticket(guard, flags)
            with _gateway(guards, ticket, tally, flags, on_waiting) as (url, bundle):
                environment = through_gateway(
                    inherited, url, ticket.token, bundle, allow_private=flags.allow_private
                )
                exit_code = run_child(flags.command, environment)
            return _summary(guards, ticket, tally, exit_code)


class _Ticket:
    """The command's token, which is never stored, and the run that it pays for."""

    def __init__(self, guard: Guard, flags: Launch) -> None:
        self.token = new_token()
        self.agent = None if flags.agent is None else agent_named(guard, flags.agent).name
        self.run = (flags.run or "").strip() or _new_run_id()
        payer_named(guard, self.agent, self.run, flags.budget)

    def admit(self, guard: Guard, token: str) -> Admitted | None:
        if not secrets.compare_digest(token.encode(errors="replace"), self.token.encode()):
            return None
        payer = payer_named(guard, self.agent, self.run)
        return Admitted(payer, self.agents_hosts(guard), may_name_run=False)

    def agents_hosts(self, guard: Guard) -> tuple[str, ...] | None:
        if self.agent is None:
            return None
        return agent_named(guard, self.agent)._stored().limits.allow_hosts

    def run_of(self, guard: Guard) -> Run:
        payer = payer_named(guard, self.agent, self.run)
        return payer if isinstance(payer, Run) else guard.run(self.run)


def _new_run_id() -> str:
    return f"run-{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(5)}"


@contextmanager
def _gateway(
    guards: LiveGuard, ticket: _Ticket, tally: Tally, flags: Launch, on_waiting: Callable[[], None]
) -> Iterator[tuple[str, Path]]:
    """Yields the gateway's URL, and the file of roots for the command."""
    with guards.use() as guard:
        hosts = ticket.agents_hosts(guard) or guard.policy.allow_hosts
    authority = Authority(hosts, limits.RUN_CA_SECONDS)
    options = Options(
        allow_private=flags.allow_private,
        tunnel=flags.tunnel,
        admission=ticket.admit,
        on_request=tally.note_request,
        on_refusal=tally.note_error,
    )
    roots = _trust_the_commands_roots()
    with (
        TemporaryDirectory(prefix="guard402-") as folder,
        _on_a_thread(open_gateway(guards, authority, options), on_waiting) as url,
    ):
        authority.write_bundle(bundle := Path(folder, "ca.pem").absolute(), roots)
        yield url, bundle


@contextmanager
def _on_a_thread(
    gateway: AbstractAsyncContextManager[str], on_waiting: Callable[[], None]
) -> Iterator[str]:
    async def serve(stop: anyio.Event, task_status: TaskStatus[str]) -> None:
        async with gateway as url:
            task_status.started(url)
            await stop.wait()

    with start_blocking_portal() as portal:
        stop = portal.call(anyio.Event)
        serving, url = portal.start_task(serve, stop)
        try:
            yield url
        finally:
            portal.call(stop.set)
            _wait_for_open_calls(serving, on_waiting)


def _wait_for_open_calls(serving: Future[None], on_waiting: Callable[[], None]) -> None:
    """One of them may be paid for already, so only a signal cuts them off early."""
    if not wait([serving], _QUIET_STOP_SECONDS).done:
        on_waiting()
    while not wait([serving], _POLL_SECONDS).done:
        if pending_end() and serving.cancel():
            return
    serving.result()


def _summary(guards: LiveGuard, ticket: _Ticket, tally: Tally, exit_code: int) -> Summary:
    try:
        with guards.use() as guard:
            return tally.summary(guard, ticket.run_of(guard), ticket.agent, exit_code)
    except StoreError as error:
        fix = f"For what the command spent: guard402 payments --run {quote(ticket.run)}"
        raise LaunchError(exit_code, error.code, error.message, fix) from None


def _trust_the_commands_roots() -> list[Path]:
    """The gateway checks sellers' certificates in the command's place, so it needs its roots."""
    roots = list(dict.fromkeys([*trusted_roots(), *filter(is_readable, named_roots(os.environ))]))
    for file in roots:
        with suppress(ssl.SSLError):  # It holds no certificate, so no client trusted it either.
            tls_context().load_verify_locations(file)
    return roots
