"""The work of `guard402 allowance`. Only that command may import this, since it spends gas."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import TypeVar

from guard402.chain.rpcs import Rpcs
from guard402.facade import keys
from guard402.facade.config import ConfigPath, load_config
from guard402.io.jsonrpc import Rpc, RpcError, RpcRefusal
from guard402.model import limits
from guard402.model.assets import Asset, AssetTable
from guard402.model.errors import GuardError, InputError
from guard402.model.json_form import AtomicUnits, JsonForm
from guard402.model.money import MICROS, held_micros, parse_dollars, to_decimal
from guard402.model.networks import EVM, network_name
from guard402.model.settings import parse_network
from guard402.model.text import excerpt, quoted
from guard402.policy.settings import asset_table
from guard402.schemes.evm.permit2 import approval, state
from guard402.schemes.evm.permit2.contracts import PERMIT2

T = TypeVar("T")

_POLL_SECONDS = 1.0
_COINS = re.compile(r"[0-9]{1,9}(\.[0-9]{1,18})?|\.[0-9]{1,18}")
# The usual limit on gas suits ether. Mezo's coin is bitcoin, and Polygon's is worth very little.
_FEE_LIMITS = {"eip155:31612": 0.0001, "eip155:137": 1, "eip155:80002": 1}


@dataclass(frozen=True, slots=True)
class Allowance(JsonForm):
    """What Permit2 may take of one token, for payments that the owner signs."""

    owner: str
    network: str
    testnet: bool
    symbol: str
    asset: str
    spender: str
    amount: AtomicUnits
    usd: Decimal  # rounded down
    over_limit: bool  # It is more than we would set, so another program did.


@dataclass(frozen=True, slots=True)
class Change:
    """A change that is ready to sign, for the user to confirm."""

    before: Allowance
    after: Allowance
    approvals: approval.Approvals

    @property
    def most_gas(self) -> str:
        return _coins(self.approvals.most_cost)


@dataclass(frozen=True, slots=True)
class TokenAllowance:
    """The allowance of the configured EVM wallet, for one token."""

    rpcs: Rpcs
    asset: Asset
    owner: str
    key_settings: keys.KeySettings

    def read(self) -> Allowance:
        reading = self._ask(lambda rpc: state.allowance(rpc, self.owner, self.asset, ()))
        return self._of(reading.amount)

    def plan(self, dollars: str, max_fee: str | None) -> Change:
        """Needs no key. Raises GuardError if gas would cost too much, or cannot be paid."""
        amount = _micros(dollars) * 10**self.asset.decimals // MICROS
        most = _fee_limit(self.asset.network, max_fee)

        def prepare(rpc: Rpc) -> approval.Approvals:
            approvals = approval.prepare(rpc, self.owner, self.asset, amount)
            if approvals.most_cost > most:
                too_dear.append(approvals.most_cost)
                raise RpcError("it asks too much for gas")  # The next one may be honest.
            return approvals

        too_dear: list[int] = []
        try:
            approvals = self._ask(prepare)
        except GuardError:
            if too_dear:
                raise _fee_too_high(min(too_dear), most) from None
            raise
        if approvals.gas_money < approvals.most_cost:
            raise self._no_gas_money(approvals)
        return Change(self._of(approvals.before), self._of(amount), approvals)

    def apply(self, change: Change, on_signed: Callable[[str], None]) -> list[str]:
        """Unlocks the key, sends each transaction and waits for it. Returns their hashes."""
        amounts, hashes = change.approvals.amounts, []
        key = keys.evm_key(self.key_settings) if amounts else b""
        for step, amount in enumerate(amounts):
            signed = change.approvals.signed(step, key)
            on_signed(signed.hash)
            note = " The allowance was set to zero first." if step else ""
            self._send(signed, note)
            self._await_effect(signed.hash, amount, note)
            hashes.append(signed.hash)
        return hashes

    def _send(self, signed: approval.Signed, note: str) -> None:
        refusals = []

        def send(rpc: Rpc) -> None:
            try:
                approval.send(rpc, self.asset.network, signed)
            except RpcRefusal as refusal:
                if refusal.number is not None:  # A proxy's error page is not the node's word.
                    refusals.append(refusal)
                raise

        try:
            self.rpcs.first_answer(self.asset.network, send, patient=True)
        except RpcError as error:
            # An RPC that gave no answer may have passed the transaction on, so we wait for it.
            if len(refusals) >= len(self.rpcs.nodes(self.asset.network)):
                message = f"No RPC took the transaction {signed.hash}: {error.message}.{note}"
                fix = "The price of gas may have risen, or the wallet be short of it. Try again."
                raise GuardError("approval_failed", message, fix) from None

    def _await_effect(self, transaction: str, amount: int, note: str) -> None:
        deadline = time.monotonic() + limits.APPROVAL_RECEIPT_SECONDS
        check = partial(
            approval.took_effect, asset=self.asset, amount=amount, transaction=transaction
        )
        while True:
            try:
                took_effect = self.rpcs.first_answer(self.asset.network, check)
                break
            except RpcError as error:
                if time.monotonic() >= deadline:
                    raise self._no_receipt(transaction, f"{error.message}.{note}") from None
            time.sleep(_POLL_SECONDS)
        if not took_effect:
            message = f"The transaction {transaction} was mined, and set no allowance.{note}"
            fix = "Its gas is spent. A block explorer shows why the token refused."
            raise GuardError("approval_failed", message, fix)

    def _ask(self, work: Callable[[Rpc], T]) -> T:
        try:
            return self.rpcs.first_answer(self.asset.network, work, patient=True)
        except RpcError as error:
            message = f"No RPC for {self._network} gave a usable answer: {error.message}."
            raise GuardError(error.code, message, "Nothing was sent. Check `rpc`.") from None

    def _of(self, amount: int) -> Allowance:
        asset, micros = self.asset, held_micros(amount, self.asset.decimals)
        token = asset.network, asset.testnet, asset.symbol, asset.address
        is_over = micros > limits.ALLOWANCE_DOLLARS * MICROS
        return Allowance(self.owner, *token, PERMIT2, amount, to_decimal(micros), is_over)

    def _no_gas_money(self, approvals: approval.Approvals) -> GuardError:
        message = (
            f"The wallet has too little gas money on {self._network}: it holds "
            f"{_coins(approvals.gas_money)} of the network's own coin, and this may cost "
            f"{_coins(approvals.most_cost)}. Nothing was sent."
        )
        fix = f"Send some of that coin (ETH on Base) to {self.owner}, then try again."
        return GuardError("no_gas_money", message, fix)

    def _no_receipt(self, transaction: str, problem: str) -> GuardError:
        message = (
            f"No receipt came for the transaction {transaction} within "
            f"{limits.APPROVAL_RECEIPT_SECONDS:g} s, and it may still be mined: {problem}"
        )
        fix = (
            f"To see whether it was: guard402 allowance --network {self._network} --asset "
            f"{self.asset.address}\nRepeating the command costs gas again, but does not add up: "
            "an approval replaces the one before."
        )
        return GuardError("no_receipt", message, fix)

    @property
    def _network(self) -> str:
        return network_name(self.asset.network)


@contextmanager
def token_allowance(path: ConfigPath, network: str, token: str | None) -> Iterator[TokenAllowance]:
    """Opens no store, and unlocks no key. Raises InputError."""
    config = load_config(path)
    asset = _asset(asset_table(config.policy), parse_network(network), token)
    owner = keys.addresses(config.key_settings).get(EVM)
    if owner is None:
        fix = "Make one with `guard402 init`, or set GUARD402_EVM_KEY."
        raise InputError("no_wallet", "There is no EVM wallet yet.", fix)
    with closing(Rpcs(config.rpc)) as rpcs:
        if not rpcs.covers(asset.network):
            message = f"No RPC is set for {network_name(asset.network)}."
            raise InputError("no_rpc", message, 'Set `rpc` in the config: a URL, or "public".')
        yield TokenAllowance(rpcs, asset, owner, config.key_settings)


def _asset(table: AssetTable, network: str, token: str | None) -> Asset:
    name = excerpt(network_name(network))
    known = [asset for asset in table if asset.network == network and asset.family == EVM]
    if not known:
        message = f"Permit2 is on EVM networks only, and guard402 knows no EVM token on {name}."
        raise InputError("unsupported_network", message, "A token can be listed in policy.assets.")
    wanted = token and token.strip().lower()
    named = [a for a in known if wanted in (None, a.symbol.lower(), a.address.lower())]
    if len(named) != 1:
        tokens = ", ".join(f"{asset.symbol} ({asset.address})" for asset in known)
        code = "missing_asset" if named else "unsupported_asset"
        raise InputError(code, f"On {name}, guard402 knows {tokens}.", "Name one with --asset.")
    return named[0]


def _micros(dollars: str) -> int:
    fix = f"Give an amount up to ${limits.ALLOWANCE_DOLLARS:,}, or 0 to clear the allowance."
    if dollars.strip().lower() in ("unlimited", "infinite", "infinity", "inf", "max", "all"):
        raise InputError("bad_amount", "guard402 never sets an unlimited allowance.", fix)
    try:
        micros = parse_dollars(dollars)
    except InputError:
        # The message does not repeat the value, which may be a key.
        raise InputError("bad_amount", "That is no amount for an allowance.", fix) from None
    if micros > limits.ALLOWANCE_DOLLARS * MICROS:
        raise InputError("bad_amount", f"{quoted(dollars)} is too much for an allowance.", fix)
    return micros


def _fee_limit(network: str, max_fee: str | None) -> int:
    """In wei."""
    usual = _FEE_LIMITS.get(network, limits.APPROVAL_FEE_COINS)
    coins = f"{usual:f}" if max_fee is None else max_fee.strip()
    if not _COINS.fullmatch(coins):
        message = "--max-fee is an amount of the network's own coin, such as 0.005."
        raise InputError("bad_amount", message)
    return int(Decimal(coins).scaleb(18))


def _fee_too_high(cost: int, most: int) -> GuardError:
    message = (
        f"By the RPC's figures, gas could cost {_coins(cost)} of the network's own coin, which "
        f"is over the limit of {_coins(most)}. Nothing was sent."
    )
    fix = "Try later, or through another RPC. If you know that price to be fair, raise --max-fee."
    return GuardError("fee_too_high", message, fix)


def _coins(wei: int) -> str:
    whole, fraction = divmod(wei, 10**18)
    return f"{whole:,}.{fraction:018d}".rstrip("0").rstrip(".")
