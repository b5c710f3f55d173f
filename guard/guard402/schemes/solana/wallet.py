"""Signs Solana `exact` payments. solders loads when the first signer is made."""

import base64
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from guard402.model import limits, reasons
from guard402.model.encoding import load_json, text_at
from guard402.model.errors import GuardError, InputError
from guard402.model.findings import Reason
from guard402.model.networks import SOLANA, network_name
from guard402.policy.rules.memo import MAX_BYTES as MEMO_BYTES
from guard402.purchase.ports import Order, Runtime, Signature
from guard402.schemes.solana.memo import NONCE_BYTES, binding_memo

if TYPE_CHECKING:
    from solders.hash import Hash
    from solders.keypair import Keypair

# A blockhash lasts 150 blocks, whatever the option's timeout. Only the chain can say that it died.
BLOCKHASH_SECONDS = 90
_STALE_QUOTE_SECONDS = 30


class SolanaSigner:
    """A wallet for every Solana network. Make one with `from_key` or `from_file`.

    With `clear_memo`, a task's memo shows its run and label to everyone, instead of their hash.
    """

    family = SOLANA

    def __init__(self, keypair: "Keypair", *, clear_memo: bool = False) -> None:
        self.address = str(keypair.pubkey())
        self._keypair = keypair
        self._clear_memo = clear_memo

    def __repr__(self) -> str:
        return f"SolanaSigner({self.address})"

    @classmethod
    def from_key(cls, key: str, *, clear_memo: bool = False) -> Self:
        """`key` is 64 bytes in base58, as wallets export it."""
        from solders.signature import Signature as SixtyFourBytes

        secret = None
        # Keypair's own parser panics on bad input, and may print it.
        with suppress(ValueError, TypeError, AttributeError):
            secret = bytes(SixtyFourBytes.from_string(key.strip()))
        if secret is None:
            message = "A Solana key is 64 bytes in base58: about 88 characters, twice an address."
            raise InputError("bad_key", message)
        return cls(_keypair(secret), clear_memo=clear_memo)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], *, clear_memo: bool = False) -> Self:
        """`path` is a key file as `solana-keygen` writes it."""
        return cls(_keypair(_read_key_file(path)), clear_memo=clear_memo)

    async def sign(self, order: Order, runtime: Runtime) -> Signature:
        from solders.message import to_bytes_versioned
        from solders.signature import Signature as Ed25519
        from solders.transaction import VersionedTransaction

        from guard402.schemes.solana.transaction import transfer_message

        option = order.quote.option
        blockhash = await _blockhash(order, runtime)
        await _require_token_account(order, runtime)
        sellers_memo = text_at(option.extra, "memo")
        memo = sellers_memo or self._own_memo(order)
        message = transfer_message(
            order.quote.asset,
            order.quote.amount,
            payer=self.address,
            payee=option.pay_to,
            fee_payer=option.extra["feePayer"],
            memo=memo,
            blockhash=blockhash,
            # A seller's memo leaves no room for our nonce, and equal messages are one transaction.
            variant=int(order.nonce, 16) if sellers_memo else 0,
        )
        signatures = [Ed25519.default(), self._keypair.sign_message(to_bytes_versioned(message))]
        encoded = base64.b64encode(bytes(VersionedTransaction.populate(message, signatures)))
        return Signature({"transaction": encoded.decode()}, order.now + BLOCKHASH_SECONDS, memo)

    def _own_memo(self, order: Order) -> str:
        nonce = order.nonce.removeprefix("0x")[: 2 * NONCE_BYTES]
        if order.run is None or order.task is None:
            return nonce
        memo = binding_memo(order.run, order.task, nonce, clear=self._clear_memo)
        fits = len(memo.encode()) <= MEMO_BYTES
        return memo if fits else binding_memo(order.run, order.task, nonce)


async def _blockhash(order: Order, runtime: Runtime) -> "Hash":
    from guard402.schemes.solana.transaction import parse_blockhash

    network = order.quote.asset.network
    blockhash = parse_blockhash(order.quote.option.extra.get("recentBlockhash"))
    lack, problem = "the seller gave no blockhash", "no RPC is set"
    if blockhash and order.now - order.quoted_at > _STALE_QUOTE_SECONDS:
        # A transaction that is born dead would also block this purchase's retries.
        blockhash = None
        lack = "the seller's blockhash went stale in the wait (repeat the request for a new one)"
    if blockhash is None and order.chain.covers(network):
        try:
            blockhash = parse_blockhash(await runtime.call(order.chain.blockhash, network))
        except GuardError as error:
            problem = f"no RPC answered ({error.message})"
    if blockhash is None:
        message = f"{lack}, and for {network_name(network)} {problem}"
        raise _refusal(reasons.NO_BLOCKHASH, message)
    return blockhash


async def _require_token_account(order: Order, runtime: Runtime) -> None:
    from guard402.schemes.solana.transaction import token_account

    asset, payee = order.quote.asset, order.quote.option.pay_to
    if not order.chain.covers(asset.network):
        return
    account = str(token_account(payee, asset))
    if await runtime.call(order.chain.lacks_account, asset.network, account):
        message = f"the payee {payee} has no {asset.symbol} token account, so it cannot be paid"
        raise _refusal(reasons.NO_TOKEN_ACCOUNT, message)


def _refusal(reason: Reason, message: str) -> GuardError:
    return GuardError(reason.slug, message, reason.fix)


def _keypair(secret: bytes) -> "Keypair":
    from solders.keypair import Keypair

    keypair = Keypair.from_seed(secret[:32])
    if bytes(keypair.pubkey()) != secret[32:]:
        raise InputError("bad_key", "The Solana key is damaged: its two halves do not match.")
    return keypair


def _read_key_file(path: str | os.PathLike[str]) -> bytes:
    """No message has the path, which may be a key in the wrong place."""
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limits.SOLANA_KEY_FILE_BYTES)
    except OSError as error:
        raise InputError("bad_key", f"Cannot read the Solana key file: {error.strerror}.") from None
    with suppress(ValueError, TypeError):
        numbers = load_json(content)
        if isinstance(numbers, list) and len(numbers) == 64:
            return bytes(numbers)
    message = "A Solana key file is a JSON list of 64 numbers from 0 to 255, saved as UTF-8."
    raise InputError("bad_key", message, "A key in base58 goes in GUARD402_SOLANA_KEY.")
