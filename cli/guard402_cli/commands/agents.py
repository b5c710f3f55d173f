from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import guard402
from guard402.entry_points.formatting import dollars
from guard402_cli.operators import require_operator
from guard402_cli.output import AsJson, ConfigFile, show, show_json, show_table

if TYPE_CHECKING:
    from guard402.entry_points.commands import AgentSummary

command = typer.Typer(rich_markup_mode=None)


def _dollars(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="DOLLARS", help=meaning)


Name = Annotated[str, typer.Argument(metavar="NAME")]
PerPayment = Annotated[str | None, _dollars("--per-payment", "The dearest single payment.")]
PerHour = Annotated[str | None, _dollars("--per-hour", "The cap on a rolling hour.")]
PerDay = Annotated[str | None, _dollars("--per-day", "The cap on a rolling day.")]
PerMonth = Annotated[str | None, _dollars("--per-month", "The cap on a rolling 30 days.")]
ApproveAbove = Annotated[str | None, _dollars("--approve-above", "Hold a dearer payment.")]
AllowHosts = Annotated[
    list[str] | None,
    typer.Option("--allow-hosts", metavar="HOSTS", help="The only hosts to pay, with commas."),
]


@command.callback(invoke_without_command=True)
def _list(context: typer.Context, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """List, add, limit or freeze agents.

    An agent's limits apply on top of the policy's, in every process that shares the store.
    """
    from guard402.entry_points.commands import list_agents

    if context.invoked_subcommand is not None:
        require_operator()
        if config or as_json:  # Ignored, --config would send the change to another store.
            raise typer.BadParameter(f"put the flags after `{context.invoked_subcommand}`.")
        return
    with guard402.Guard.from_config(config, signers=()) as guard:
        agents = list_agents(guard)
    if as_json:
        show_json({"agents": [agent.to_json() for agent in agents]})
    elif agents:
        _show_table(agents)
    else:
        show("There are no agents. To add one: guard402 agents add NAME --per-day 1")


@command.command("add")
def _add(
    name: Name,
    per_payment: PerPayment = None,
    per_hour: PerHour = None,
    per_day: PerDay = None,
    per_month: PerMonth = None,
    approve_above: ApproveAbove = None,
    allow_hosts: AllowHosts = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Add an agent, and print its token."""
    from guard402.entry_points.commands import add_agent

    limits = _limits(per_payment, per_hour, per_day, per_month, approve_above, allow_hosts)
    with guard402.Guard.from_config(config, signers=()) as guard:
        agent, token = add_agent(guard, name, limits)
        _show_agent(agent, as_json, token=token)


@command.command("set")
def _set(
    name: Name,
    per_payment: PerPayment = None,
    per_hour: PerHour = None,
    per_day: PerDay = None,
    per_month: PerMonth = None,
    approve_above: ApproveAbove = None,
    allow_hosts: AllowHosts = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Change the limits that you give. "off" lifts one."""
    from guard402.entry_points.commands import known_agent

    limits = _limits(per_payment, per_hour, per_day, per_month, approve_above, allow_hosts)
    if not limits:
        raise typer.BadParameter("give a limit to change, such as --per-day 1.")
    with guard402.Guard.from_config(config, signers=()) as guard:
        _show_agent(guard.agent(known_agent(guard, name).name, **limits), as_json)


@command.command("freeze")
def _freeze(
    name: Name,
    off: Annotated[bool, typer.Option("--off", help="Let it pay again.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Stop one agent from paying, in every process."""
    with _agent(name, config) as agent:
        if off:
            agent.unfreeze()
        else:
            agent.freeze()
        _show_agent(agent, as_json)


@command.command("token")
def _token(name: Name, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Give an agent a new token, in place of any old one."""
    from guard402.entry_points.commands import replace_token

    with _agent(name, config) as agent:
        _show_agent(agent, as_json, token=replace_token(agent))


@command.command("revoke")
def _revoke(name: Name, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Take an agent's token away."""
    from guard402.entry_points.commands import agent_command, revoke_token

    with _agent(name, config) as agent:
        revoke_token(agent)
        _show_agent(agent, as_json)
    if not as_json:
        show(f"\nYour own code can still pay as it. To stop that: {agent_command('freeze', name)}")


@contextmanager
def _agent(name: str, config: Path | None) -> Iterator["guard402.Agent"]:
    from guard402.entry_points.commands import known_agent

    with guard402.Guard.from_config(config, signers=()) as guard:
        yield known_agent(guard, name)


_CAPS = ("per_payment", "per_hour", "per_day", "per_month", "approve_above")


def _limits(*flags: Any) -> dict[str, Any]:
    """Takes the flags in the order of `_CAPS`, and then the hosts."""
    *caps, hosts = flags
    limits = {name: cap for name, cap in zip(_CAPS, caps, strict=True) if cap is not None}
    if hosts:
        listed = ",".join(hosts).replace(",", " ").split()
        limits["allow_hosts"] = None if [host.lower() for host in listed] == ["off"] else listed
    return limits


def _show_agent(agent: "guard402.Agent", as_json: bool, token: str | None = None) -> None:
    from guard402.entry_points.commands import summary_of

    summary = summary_of(agent)
    if as_json:
        show_json({"agent": summary.to_json()} | ({"token": token} if token else {}))
        return
    _show_table([summary])
    if token:
        show(f"\nIts token, which is shown only now: {token}")


def _show_table(agents: "list[AgentSummary]") -> None:
    show_table(
        ["agent", "state", "token", "spent in a day", "limits"],
        (
            [
                agent.name,
                "frozen" if agent.frozen else "active",
                "yes" if agent.has_token else "no",
                dollars(agent.spent),
                _own_limits(agent) or None,
            ]
            for agent in agents
        ),
    )


def _own_limits(agent: "AgentSummary") -> str:
    caps = ((name, getattr(agent, name)) for name in _CAPS)
    limits = [f"{name} {dollars(cap)}" for name, cap in caps if cap is not None]
    if agent.allow_hosts is not None:
        limits.append(f"allow_hosts {' '.join(agent.allow_hosts) or 'none'}")
    return ", ".join(limits)
