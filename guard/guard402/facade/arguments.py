"""Checks the arguments of `Guard`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from guard402.chain.rpcs import Rpcs
from guard402.facade.books import no_budgets
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.text import quoted
from guard402.policy.budgets import CUMULATIVE_SETTINGS
from guard402.policy.settings import Policy, as_set
from guard402.purchase.ports import Wallet
from guard402.schemes.evm.wallet import on_chain

if TYPE_CHECKING:
    from guard402.opinions.settings import SecondOpinions


def check_arguments(
    policy: Policy,
    on_error: str,
    check_only: bool,
    paid_timeout: float,
    retry_window: float,
    approval_wait: float,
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
    longest = limits.LONGEST_SETTING_SECONDS
    if isinstance(approval_wait, bool) or not (
        isinstance(approval_wait, int | float) and 0 <= approval_wait <= longest
    ):
        raise InputError("bad_setting", "approval_wait is a number of seconds, or 0 not to wait.")
    if check_only:
        for name in policy.model_fields_set.intersection(CUMULATIVE_SETTINGS):
            if getattr(policy, name) is not None:
                raise no_budgets(as_set(policy, f"policy.{name}"))
        if any(host.per_day is not None for host in policy.hosts.values()):
            raise no_budgets("a host's per_day")


def checked_opinions(opinions: object) -> "SecondOpinions":
    from guard402.opinions.settings import SecondOpinions

    if not isinstance(opinions, SecondOpinions):
        raise InputError("bad_setting", "opinions must be a guard402.SecondOpinions.")
    return opinions


def wallets_by_family(signers: Iterable[Wallet], rpcs: Rpcs) -> dict[str, Wallet]:
    by_family: dict[str, Wallet] = {}
    for signer in signers:
        if not hasattr(signer, "family"):
            # Never its value, which may well be a key.
            message = "signers is a list of EvmSigner and SolanaSigner: use their from_key()."
            raise InputError("bad_setting", message)
        if by_family.setdefault(signer.family, signer) is not signer:
            raise InputError("bad_setting", "A guard takes one EVM and one Solana signer at most.")
    return {family: on_chain(wallet, rpcs) for family, wallet in by_family.items()}
