"""The `exact` scheme on Solana: a token transfer whose fee the facilitator pays.

solders is slow to import, so it loads with the first payment.
"""

import base64
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

from guard402.model import reasons
from guard402.model.assets import Asset
from guard402.model.encoding import text_at
from guard402.model.errors import GuardError
from guard402.model.findings import Finding
from guard402.model.networks import SOLANA, network_name
from guard402.model.option import Option
from guard402.policy.rules.subject import Rule
from guard402.purchase.ports import Order, Runtime, Signature, Wallet
from guard402.schemes.scheme import ChainReader
from guard402.schemes.solana import fee_payer, memo_rule
from guard402.schemes.solana.memo import NONCE_BYTES, binding_memo

if TYPE_CHECKING:
    from solders.hash import Hash

# A blockhash lasts 150 blocks, whatever the option's timeout. This time is an estimate: only the
# chain can show that a blockhash has expired.
BLOCKHASH_SECONDS = 90
_STALE_QUOTE_SECONDS = 30
_ACCOUNTS_REMEMBERED = 1024


class SolanaTransfer:
    id = "exact-solana"
    name = "exact"
    family = SOLANA
    # Two transactions share no nonce, so if both are alive, both can be charged.
    retry: Literal["after_dead"] = "after_dead"
    rules: Sequence[Rule] = (fee_payer, memo_rule)

    def __init__(self) -> None:
        self._accounts_seen: set[tuple[str, str]] = set()

    def handles(self, option: Option) -> bool:
        return (option.scheme, option.family) == (self.name, SOLANA)

    def obstacle(self, asset: Asset) -> str | None:
        return None

    def ceiling(self, option: Option) -> int | None:
        return option.amount

    def check_payer(self, option: Option, payer: str) -> Iterator[Finding]:
        if option.extra.get("feePayer") == payer:
            yield fee_payer.RULE.failed("the fee payer is our own key, so we would pay the fees")

    async def sign(self, order: Order, wallet: Wallet, runtime: Runtime) -> Signature:
        from solders.message import to_bytes_versioned
        from solders.signature import Signature as Ed25519
        from solders.transaction import VersionedTransaction

        from guard402.schemes.solana.transaction import transfer_message

        option = order.quote.option
        blockhash = await _blockhash(order, runtime)
        await self._require_token_account(order, runtime)
        sellers_memo = text_at(option.extra, "memo")
        memo = sellers_memo or _own_memo(order, getattr(wallet, "clear_memo", False))
        message = transfer_message(
            order.quote.asset,
            order.quote.amount,
            payer=wallet.address,
            payee=option.pay_to,
            fee_payer=option.extra["feePayer"],
            memo=memo,
            blockhash=blockhash,
            # A seller's memo leaves no room for our nonce, and two equal messages would be one
            # transaction. So the nonce varies the compute budget instead.
            variant=int(order.nonce, 16) if sellers_memo else 0,
        )
        ours = Ed25519(await wallet.sign(to_bytes_versioned(message), runtime))
        transaction = VersionedTransaction.populate(message, [Ed25519.default(), ours])
        encoded = base64.b64encode(bytes(transaction)).decode()
        return Signature({"transaction": encoded}, order.now + BLOCKHASH_SECONDS, memo)

    def chain_reader(self) -> ChainReader:
        from guard402.schemes.solana import reader

        return reader

    async def _require_token_account(self, order: Order, runtime: Runtime) -> None:
        """Refuses a payee that has no account for the token.

        An account that was seen once is not looked up again. If it has closed since, the transfer
        fails.
        """
        asset, payee = order.quote.asset, order.quote.option.pay_to
        if not order.chain.covers(asset.network):
            return
        from guard402.schemes.solana.reader import has_account
        from guard402.schemes.solana.transaction import token_account

        account = str(token_account(payee, asset))
        if (asset.network, account) in self._accounts_seen:
            return
        ask = partial(has_account, network=asset.network, address=account)
        try:
            exists = await runtime.call(order.chain.first_answer, asset.network, ask)
        except GuardError:
            return  # A failing RPC must not block an honest seller.
        if not exists:
            message = f"the payee {payee} has no {asset.symbol} token account, so it cannot be paid"
            raise reasons.NO_TOKEN_ACCOUNT.error(message)
        if len(self._accounts_seen) >= _ACCOUNTS_REMEMBERED:
            self._accounts_seen.clear()
        self._accounts_seen.add((asset.network, account))


def _own_memo(order: Order, clear: bool) -> str:
    nonce = order.nonce.removeprefix("0x")[: 2 * NONCE_BYTES]
    if order.run is None or order.task is None:
        return nonce
    memo = binding_memo(order.run, order.task, nonce, clear=clear)
    fits = len(memo.encode()) <= memo_rule.MAX_BYTES
    return memo if fits else binding_memo(order.run, order.task, nonce)


async def _blockhash(order: Order, runtime: Runtime) -> "Hash":
    from guard402.schemes.solana.transaction import parse_blockhash

    network = order.quote.asset.network
    blockhash = parse_blockhash(order.quote.option.extra.get("recentBlockhash"))
    lack, problem = "the seller gave no blockhash", "no RPC is set"
    if blockhash and order.now - order.quoted_at > _STALE_QUOTE_SECONDS:
        # A transaction that has expired already would also block this purchase's retries.
        blockhash = None
        lack = "the seller's blockhash went stale in the wait (repeat the request for a new one)"
    if blockhash is None and order.chain.covers(network):
        from guard402.schemes.solana.reader import latest_blockhash

        ask = partial(latest_blockhash, network=network)
        try:
            blockhash = parse_blockhash(await runtime.call(order.chain.first_answer, network, ask))
        except GuardError as error:
            problem = f"no RPC answered ({error.message})"
    if blockhash is None:
        raise reasons.NO_BLOCKHASH.error(f"{lack}, and for {network_name(network)} {problem}")
    return blockhash
