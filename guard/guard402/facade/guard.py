"""The Guard: wires signers, policy, store and callbacks into the purchase flow."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from guard402.alerts.dispatch import Dispatcher
from guard402.alerts.settings import AlertSinks
from guard402.chain.rpcs import Rpcs
from guard402.chain.settings import RpcSetting
from guard402.clients.binding import Binding
from guard402.clients.httpx.preview import preview
from guard402.clients.wrap import wrap
from guard402.facade.run import Run, attribution_for, checked_label
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.money import Dollars, parse_dollars
from guard402.model.progress import Progress
from guard402.model.text import quoted
from guard402.policy.budgets import CUMULATIVE_SETTINGS
from guard402.policy.settings import Policy
from guard402.purchase import baselines
from guard402.purchase.decision import Alert, Decision
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Ports, Signer
from guard402.store import StoreLocation, store_at
from guard402.store.ledger import SqlLedger

if TYPE_CHECKING:  # A first payment needs none of these, so each loads where it is used.
    from guard402.chain.balances import Balance
    from guard402.chain.resolver import PaymentStatus, Resolver
    from guard402.opinions.collector import OpinionCollector
    from guard402.opinions.fees import FeeSender
    from guard402.opinions.settings import SecondOpinions
    from guard402.reports.usage import BudgetUsage

C = TypeVar("C")


class Guard:
    """Checks each 402, and pays those that deserve it. One guard serves any number of clients."""

    def __init__(
        self,
        signers: Iterable[Signer] = (),
        policy: Policy | None = None,
        *,
        store: StoreLocation = None,
        rpc: RpcSetting = None,
        approver: Callable[[Decision], Any] | None = None,
        opinions: "SecondOpinions | None" = None,
        alerts: AlertSinks | None = None,
        on_alert: Callable[[Alert], Any] | None = None,
        on_payment: Callable[[Payment], Any] | None = None,
        on_error: Literal["raise", "respond"] = "raise",
        check_only: bool = False,
        paid_timeout: float = 120,
        retry_window: float = 900,
    ) -> None:
        policy = Policy() if policy is None else policy
        _check_arguments(policy, on_error, check_only, paid_timeout, retry_window)
        self._opinions = None if opinions is None else _checked_opinions(opinions)
        run = os.environ.get("GUARD402_RUN", "").strip()
        self._default_run = checked_label("GUARD402_RUN", run) if run else None
        self._on_error, self._check_only = on_error, check_only
        self._alerts = Dispatcher(on_alert, alerts)
        self._store = store_at(store)
        self._rpcs = Rpcs(rpc)
        self._ports = Ports(
            policy=policy,
            store=self._store,
            signers={} if check_only else _by_family(signers),
            chain=self._rpcs,
            opinions=None,
            approver=approver,
            on_alert=self._alerts,
            on_payment=on_payment,
            retry_window=retry_window,
            paid_timeout=paid_timeout,
        )
        if opinions and opinions.in_flow:
            self._ports = replace(self._ports, opinions=self._opinion_collector)

    @classmethod
    def from_config(cls, path: str | os.PathLike[str] | None = None, **overrides: Any) -> Self:
        """A guard from the config file and the environment. `overrides` are Guard's arguments."""
        from guard402.facade.config import guard_arguments

        return cls(**guard_arguments(path, overrides))

    @property
    def policy(self) -> Policy:
        return self._ports.policy

    def wrap(self, client: C) -> C:
        """Guard a sync or async client of httpx or httpx2 in place, and return it."""
        return wrap(self, client)

    def run(self, run_id: str, budget: Dollars | None = None) -> Run:
        """A run keeps the budget that it was last given, in this process or another."""
        run = Run(self, run_id)
        if budget is not None:
            if self._check_only:
                raise _no_budgets("a run's budget")
            micros = parse_dollars(budget)
            self._store.write(lambda ledger: ledger.controls.set_run_budget(run.id, micros))
        return run

    def check(self, response: Any) -> Decision:
        """The decision on a 402 that an unguarded client has read. Nothing is signed."""
        return preview(self._binding(), response)

    def payments(
        self, *, run: str | None = None, undelivered: bool = False, limit: int | None = None
    ) -> list[Payment]:
        """Oldest first; with `limit`, the latest so many."""
        rows = self._store.write(lambda ledger: ledger.payments.latest(run, undelivered, limit))
        return [purchase.to_payment() for purchase in rows]

    def budgets(self, *, run: str | None = None) -> "list[BudgetUsage]":
        from guard402.reports.usage import usage

        run = run or self._default_run
        return self._store.write(lambda ledger: usage(ledger, self.policy, run))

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
        """What the chain shows of a payment id, a transaction hash, a payment header, or a payer
        and nonce. If the payment is in the ledger, it is brought up to date. Blocks."""
        from guard402.chain.payment_lookup import read_reference

        known = read_reference(reference, payer, nonce, valid_before, network, asset)
        return self._resolver().status(known)

    def resolve(self, on_progress: Progress = None) -> "list[PaymentStatus]":
        """`status` for each payment in doubt, oldest first. Calls `on_progress(done, total)`."""
        return self._resolver().resolve(on_progress)

    def balances(self, addresses: Iterable[str] | None = None) -> "list[Balance]":
        """What the signers, or these addresses, hold on each network that has an RPC. Blocks."""
        from guard402.chain.balances import balances

        own = (signer.address for signer in self._ports.signers.values())
        return balances(self._rpcs, self.policy, own if addresses is None else addresses)

    def holds(self) -> list[Decision]:
        """The payments that wait for approval, oldest first."""
        waiting = self._store.write(lambda ledger: ledger.holds.waiting())
        return [hold.decision for hold in waiting]

    def approve(self, hold_id: str) -> Decision:
        """Accept a held payment's exact terms. Repeat the request to pay."""

        def work(ledger: SqlLedger) -> Decision:
            hold = ledger.holds.with_id(hold_id.strip().lower())
            if hold is None:
                message = f"No payment is held as {quoted(hold_id)}. It may be approved already."
                raise InputError("unknown_hold", message, "To list them: guard402 approve")
            baselines.approve(ledger, hold, for_later=True)
            return hold.decision

        return self._store.write(work)

    @property
    def frozen(self) -> bool:
        return self._store.write(lambda ledger: ledger.controls.frozen())

    def freeze(self) -> None:
        """Stop every process that shares the store from paying, at once."""
        self._store.write(lambda ledger: ledger.controls.set_frozen(True))

    def unfreeze(self) -> None:
        self._store.write(lambda ledger: ledger.controls.set_frozen(False))

    def close(self) -> None:
        self._alerts.flush()
        self._rpcs.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _binding(self) -> Binding:
        attribution = None if self._check_only else attribution_for(self._default_run)
        return Binding(self._ports, attribution, self._on_error)

    def _resolver(self) -> "Resolver":
        from guard402.chain.resolver import Resolver

        return Resolver(self._store, self._rpcs, self.policy)

    @cached_property
    def _opinion_collector(self) -> "OpinionCollector":
        from guard402.opinions.collector import OpinionCollector
        from guard402.opinions.settings import SecondOpinions

        settings = self._opinions or SecondOpinions()
        return OpinionCollector(settings, self._ports, self._store, self._check_only)

    def _fee_sender(self) -> "FeeSender":
        return self._opinion_collector.sender(attribution_for(self._default_run))


def _check_arguments(
    policy: Policy, on_error: str, check_only: bool, paid_timeout: float, retry_window: float
) -> None:
    if not isinstance(policy, Policy):
        raise InputError("bad_setting", "policy must be a guard402.Policy.")
    if on_error not in ("raise", "respond"):
        raise InputError(
            "bad_setting", f'on_error is "raise" or "respond", not {quoted(on_error)}.'
        )
    for name, seconds in (("paid_timeout", paid_timeout), ("retry_window", retry_window)):
        if not (isinstance(seconds, int | float) and 0 < seconds <= limits.LONGEST_SETTING_SECONDS):
            raise InputError("bad_setting", f"{name} is a number of seconds above zero.")
    if check_only:
        for name in policy.model_fields_set.intersection(CUMULATIVE_SETTINGS):
            if getattr(policy, name) is not None:
                raise _no_budgets(f"policy.{name}")
        if any(host.per_day is not None for host in policy.hosts.values()):
            raise _no_budgets("a host's per_day")


def _checked_opinions(opinions: object) -> "SecondOpinions":
    from guard402.opinions.settings import SecondOpinions

    if not isinstance(opinions, SecondOpinions):
        raise InputError("bad_setting", "opinions must be a guard402.SecondOpinions.")
    return opinions


def _no_budgets(setting: str) -> InputError:
    return InputError(
        "bad_setting",
        f"With check_only, guard402 does not see what is paid, so {setting} cannot be kept.",
        "Remove that budget, or let guard402 sign.",
    )


def _by_family(signers: Iterable[Signer]) -> dict[str, Signer]:
    by_family: dict[str, Signer] = {}
    for signer in signers:
        if not hasattr(signer, "family"):
            # Never its value, which may well be a key.
            message = "signers is a list of EvmSigner and SolanaSigner: use their from_key()."
            raise InputError("bad_setting", message)
        if by_family.setdefault(signer.family, signer) is not signer:
            raise InputError("bad_setting", "A guard takes one EVM and one Solana signer at most.")
    return by_family
