"""The Guard: wires signers, policy, store and callbacks into the purchase flow."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from guard402.alerts.dispatch import Dispatcher
from guard402.alerts.settings import AlertSinks
from guard402.alerts.telemetry.counters import count_money
from guard402.alerts.telemetry.spans import trace_of
from guard402.chain.follower import Follower
from guard402.chain.funds import CachedFunds
from guard402.chain.rpcs import Rpcs
from guard402.chain.settings import RpcSetting
from guard402.clients.binding import Binding
from guard402.clients.wrap import preview, wrap
from guard402.facade import approvals
from guard402.facade.agent import Agent
from guard402.facade.arguments import check_arguments, checked_opinions, wallets_by_family
from guard402.facade.books import Books
from guard402.facade.environment import run_in_environment
from guard402.facade.run import Run
from guard402.facade.scopes import Scopes
from guard402.model.errors import StoreError
from guard402.model.money import Dollars
from guard402.model.progress import Progress
from guard402.policy.settings import Policy
from guard402.purchase.decision import Alert, Decision
from guard402.purchase.payment import Payment
from guard402.purchase.ports import OpenAttempts, Ports, Wallet
from guard402.schemes.registry import SCHEMES
from guard402.store import StoreLocation, store_at

if TYPE_CHECKING:  # A first payment needs none of these, so each loads where it is used.
    from guard402.chain.balances import Balance
    from guard402.chain.resolver import Resolver
    from guard402.chain.status import PaymentStatus
    from guard402.facade.forgetting import Forgotten
    from guard402.opinions.collector import OpinionCollector
    from guard402.opinions.fees import FeeSender
    from guard402.opinions.settings import SecondOpinions
    from guard402.reports.dates import When
    from guard402.reports.spending import Grouping, Spending
    from guard402.reports.usage import BudgetUsage

C = TypeVar("C")

_open_attempts = OpenAttempts()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_attempts.clear)  # They are the parent's to end.


class Guard:
    """Checks each 402, and pays those that deserve it. One guard serves any number of clients.

    Every method that uses the store raises StoreError if it cannot.

    Args:
        signers: An EvmSigner, a SolanaSigner, or one of each.
        policy: The caps and lists. By default, $1 a payment and $10 a day.
        store: The path of a SQLite file, or a postgresql:// URL. By default, the user's own file.
        rpc: "public", or URLs by network. Without it the chain is never read.
        approver: Is given a held Decision, and returns True to pay it. It may be async.
        approval_wait: For how many seconds a held call waits for `approve` or `deny`.
        opinions: The hosted services to ask before signing.
        alerts: Where alerts go: the log, a file or a webhook.
        on_alert: Is given each Alert. It may be async.
        on_payment: Is given the Payment when an attempt at it ends. It may be async.
        on_decision: Is given the Decision for each payment, hold and refusal. It may be async.
        on_error: "respond" turns a refusal or a failure into a 402 response.
        check_only: Signs nothing, and passes a checked challenge up to another x402 client.
        paid_timeout: The least seconds to wait for the answer to a payment.
        retry_window: For how many seconds after a failure an equal request is the same purchase.
        task_memo: False leaves the task out of Solana memos, so that they need less compute.

    Raises:
        InputError: An argument is wrong.
    """

    _own_agent = None

    def __init__(
        self,
        signers: Iterable[Wallet] = (),
        policy: Policy | None = None,
        *,
        store: StoreLocation = None,
        rpc: RpcSetting = None,
        approver: Callable[[Decision], Any] | None = None,
        approval_wait: float = 0,
        opinions: "SecondOpinions | None" = None,
        alerts: AlertSinks | None = None,
        on_alert: Callable[[Alert], Any] | None = None,
        on_payment: Callable[[Payment], Any] | None = None,
        on_decision: Callable[[Decision], Any] | None = None,
        on_error: Literal["raise", "respond"] = "raise",
        check_only: bool = False,
        paid_timeout: float = 120,
        retry_window: float = 900,
        task_memo: bool = True,
    ) -> None:
        policy = Policy() if policy is None else policy
        check_arguments(policy, on_error, check_only, paid_timeout, retry_window, approval_wait)
        self._opinions = None if opinions is None else checked_opinions(opinions)
        scopes = Scopes(run_in_environment())
        self._store = store_at(store)
        self._store.on_payments_changed = count_money
        self._alerts = Dispatcher(on_alert, alerts, self._store)
        self._rpcs = Rpcs(rpc)
        self._follower = Follower(self._store, self._rpcs)
        self._ports = Ports(
            policy=policy,
            store=self._store,
            attempts=_open_attempts,
            schemes=SCHEMES,
            wallets={} if check_only else wallets_by_family(signers, self._rpcs),
            chain=self._rpcs,
            opinions=None,
            approver=approver,
            on_alert=self._alerts,
            on_payment=on_payment,
            retry_window=retry_window,
            paid_timeout=paid_timeout,
            task_memo=task_memo,
            check_only=check_only,
            approval_wait=approval_wait,
            follow_on_chain=self._follower.follow,
            on_decision=on_decision,
            trace_of=trace_of,
        )
        if self._rpcs.networks and self._ports.wallets:
            self._ports = replace(self._ports, funds=CachedFunds(self._rpcs, self._ports.wallets))
        if opinions and opinions.in_flow:
            self._ports = replace(self._ports, opinions=self._opinion_collector)
        self._books = Books(self._ports, self._store, self._rpcs, scopes, on_error)

    @classmethod
    def from_config(cls, path: str | os.PathLike[str] | None = None, **overrides: Any) -> Self:
        """Makes a guard from the config file and the environment.

        Args:
            path: The config file. By default, GUARD402_CONFIG or the user's own.
            **overrides: Arguments of `Guard`, which win over both.

        Raises:
            InputError: The config or a key cannot be read, or a passphrase is missing or wrong.
        """
        from guard402.facade.config import guard_arguments

        return cls(**guard_arguments(path, overrides))

    @property
    def policy(self) -> Policy:
        """The policy that this guard keeps to."""
        return self._ports.policy

    def wrap(self, client: C) -> C:
        """Guards a client in place. Its calls then raise PaymentRefused or PaymentFailed too.

        Args:
            client: A Client or AsyncClient of httpx or httpx2, a `requests.Session` or an
                `aiohttp.ClientSession`.

        Returns:
            The same client.

        Raises:
            InputError: The client is of another kind.
        """
        return wrap(self, client)

    def agent(self, name: str, **limits: Any) -> Agent:
        """Gives an agent, and stores it if its name is new.

        Args:
            name: 1 to 200 printable characters.
            **limits: `per_payment`, `per_hour`, `per_day`, `per_month`, `approve_above` and
                `allow_hosts`, in the forms that Policy takes. They apply on top of the policy's,
                in every process. One that is left out stays as it was, and None lifts one.

        Raises:
            InputError: An argument is wrong, or a budget is given under `check_only`.
        """
        agent = Agent(self._books, name)
        agent._set_limits(limits)
        return agent

    def scope(
        self, *, agent: str | None = None, run: str | None = None, task: str | None = None
    ) -> AbstractContextManager[None]:
        """Books the payments made inside a `with` block, in the current thread or async task.

        It adds to what a client was wrapped with, and never replaces that. It does no I/O.

        Args:
            agent: An agent's name. A new name makes a new agent, once it pays or is held.
            run: A run's id. If an agent is in scope, the run is that agent's own.
            task: A label.

        Raises:
            InputError: A name is not 1 to 200 printable characters.
        """
        return self._books.scopes.enter(agent, run, task)

    def run(self, run_id: str, budget: Dollars | None = None) -> Run:
        """Opens a run: a job whose payments count together.

        Args:
            run_id: 1 to 200 printable characters.
            budget: Dollars. A run keeps the budget that it was last given, by any process.

        Raises:
            InputError: An argument is wrong, or a budget is given under `check_only`.
        """
        return Run(self._books, None, run_id, budget)

    def check(self, response: Any) -> Decision:
        """Decides on a 402 without paying it. No service is asked, and no approver.

        Args:
            response: The answer that an unguarded client got.

        Returns:
            What the guard would do. A hold is stored, so it can be approved.
        """
        return preview(self._binding(), response)

    def payments(
        self,
        *,
        run: str | None = None,
        agent: str | None = None,
        undelivered: bool = False,
        limit: int | None = None,
        since: "When | None" = None,
        until: "When | None" = None,
        host: str | None = None,
    ) -> list[Payment]:
        """Lists payments, oldest first.

        Args:
            run: Only those of runs with this id, whichever agent's they are.
            agent: Only those of this agent.
            undelivered: Only those that may have been charged and brought no content.
            limit: Only the latest so many.
            since: As for `spend`, and so are `until` and `host`.

        Raises:
            InputError: A date or the host cannot be read.
        """
        which = self._books.select(since, until, host, agent, run, undelivered)
        return list(self._books.payments(which, limit))

    def spend(
        self,
        by: "Grouping" = "day",
        *,
        since: "When | None" = None,
        until: "When | None" = None,
        host: str | None = None,
        agent: str | None = None,
    ) -> "Spending":
        """Adds up what was spent. Days and months are those of this machine's time zone.

        Args:
            by: "day", "month", "host", "agent", "run" or "task".
            since: A date, a datetime, or text such as "2026-11", "yesterday" or "7d".
            until: The same. A day or a month is included whole.
            host: Only payments to this host, on any port. It may be given as a URL.
            agent: Only those of this agent.

        Raises:
            InputError: An argument cannot be read.
        """
        return self._books.spend(by, self._books.select(since, until, host, agent))

    def budgets(self, *, run: str | None = None) -> "list[BudgetUsage]":
        """Tells how much of each budget is used. The day's comes first.

        Args:
            run: A run whose budget to include.
        """
        return self._books.budgets(None, run)

    def status(
        self,
        reference: str | None = None,
        *,
        payer: str | None = None,
        nonce: str | None = None,
        valid_before: int | str | None = None,
        network: str | None = None,
        asset: str | None = None,
    ) -> "PaymentStatus":
        """Asks the chain about a payment, and updates it if it is in the ledger. Blocks.

        Args:
            reference: A payment's id, a transaction hash or a payment header.
            payer: With `nonce`, names an EIP-3009 payment.
            nonce: 0x and 64 hex digits.
            valid_before: The Unix time at which its signature expires.
            network: Needed for a payment outside the ledger, if several networks have RPCs.
            asset: The token's address or symbol, if the network has several.

        Returns:
            What the chain shows. If the RPCs fail, its status is `unknown`.

        Raises:
            InputError: The arguments do not name one payment.
        """
        from guard402.chain.payment_lookup import read_reference

        known = read_reference(reference, payer, nonce, valid_before, network, asset)
        return self._resolver().status(known)

    def resolve(self, on_progress: Progress = None) -> "list[PaymentStatus]":
        """Runs `status` for each payment whose fate is in doubt, oldest first. Blocks.

        Args:
            on_progress: Called with `done` and `total` after each.
        """
        return self._resolver().resolve(on_progress)

    def balances(self, addresses: Iterable[str] | None = None) -> "list[Balance]":
        """Reads what wallets hold, on each network that has an RPC. Blocks.

        Args:
            addresses: The wallets. By default, this guard's own.

        Returns:
            One entry for each wallet and token. One that could not be read has an `error`.

        Raises:
            InputError: An address is malformed.
        """
        from guard402.chain.balances import balances

        own = (signer.address for signer in self._ports.wallets.values())
        return balances(self._rpcs, self.policy, own if addresses is None else addresses)

    def holds(self) -> list[Decision]:
        """Returns the payments that wait for approval, oldest first."""
        return approvals.waiting(self._store)

    def approve(self, hold_id: str) -> Decision:
        """Accepts a held payment's exact terms. Unless its call is waiting, repeat the request.

        Args:
            hold_id: The `id` of the Decision.

        Returns:
            The decision that was held.

        Raises:
            InputError: No payment is held under that id.
        """
        return approvals.approve(self._store, hold_id)

    def deny(self, hold_id: str) -> Decision:
        """Refuses a held payment. For a day, its exact terms are refused without asking again.

        Args:
            hold_id: The `id` of the Decision. `approve` still takes it.

        Returns:
            The decision that was held.

        Raises:
            InputError: No payment is held under that id.
        """
        return approvals.deny(self._store, hold_id)

    def forget(self, host_or_url: str) -> "Forgotten":
        """Drops a seller's baselines, family prices, probes, holds, approvals and denials.

        No payment is dropped. The next quote is trusted as a first one.

        Args:
            host_or_url: A host for the whole seller, or a URL for that path with any query.

        Returns:
            How many of each were dropped.

        Raises:
            InputError: It is no host or URL, or the store has never met it.
        """
        from guard402.facade.forgetting import forget

        return forget(self._store, host_or_url)

    @property
    def frozen(self) -> bool:
        """Whether payments are frozen."""
        return self._store.read(lambda ledger: ledger.controls.frozen())

    def freeze(self) -> None:
        """Stops every process that shares the store from paying, at once."""
        self._store.write(lambda ledger: ledger.controls.set_frozen(True))

    def unfreeze(self) -> None:
        """Lets every process that shares the store pay again."""
        self._store.write(lambda ledger: ledger.controls.set_frozen(False))

    def close(self) -> None:
        """Writes and sends what is queued, and closes connections. Later use opens them again."""
        with suppress(StoreError):
            self._record_known_outcomes()
        self._follower.stop()
        self._alerts.close()
        self._rpcs.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _record_known_outcomes(self) -> None:
        for attempt in _open_attempts.snapshot():
            if attempt.key[0] == self._store.location:
                attempt.record()

    def _binding(self) -> Binding:
        return self._books.binding()

    def _resolver(self) -> "Resolver":
        from guard402.chain.resolver import Resolver

        return Resolver(self._store, self._rpcs, self.policy)

    @cached_property
    def _opinion_collector(self) -> "OpinionCollector":
        from guard402.opinions.collector import OpinionCollector
        from guard402.opinions.settings import SecondOpinions

        settings = self._opinions or SecondOpinions()
        return OpinionCollector(settings, self._ports, self._store, self._ports.check_only)

    def _fee_sender(self) -> "FeeSender":
        return self._opinion_collector.sender(self._books.scopes.attribution())


def books_of(guard: Guard) -> Books:
    """For the commands, which list and report more than the public methods do."""
    return guard._books
