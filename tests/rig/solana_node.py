"""LiteSVM with what a node adds to it: blocks, blockhash expiry, finality and history."""

import base64
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from solders.hash import Hash
from solders.litesvm import LiteSVM
from solders.pubkey import Pubkey
from solders.token.state import TokenAccount
from solders.transaction_metadata import FailedTransactionMetadata
from solders.transaction_status import TransactionStatus

TOKEN = Pubkey.from_string("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
TOKEN_2022 = Pubkey.from_string("TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb")
MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
DECIMALS = 6
TOKEN_ACCOUNT_BYTES = 165
BLOCKHASH_LIFETIME = 150
# Real clusters skip slots, so code that takes a slot for a block height must fail here too.
SKIPPED_SLOTS = 1_000_000


class Node:
    """Hold `lock` around any use: the RPC server and the test run in different threads."""

    def __init__(self):
        self.svm = LiteSVM().with_blockhash_check(False)  # it would honour the latest hash only
        self.lock = threading.RLock()
        self.finality_lag = 0
        self.blocks = []  # (blockhash, time), by height
        self.landed = {}  # signature: (transaction, its getTransaction result), oldest first
        self.mine(BLOCKHASH_LIFETIME)

    def mine(self, blocks):
        self.blocks += [(Hash(os.urandom(32)), int(time.time())) for _ in range(blocks)]

    def height(self, commitment="confirmed"):
        return len(self.blocks) - 1 - (self.finality_lag if commitment == "finalized" else 0)

    def slot(self, commitment="confirmed"):
        return self.height(commitment) + SKIPPED_SLOTS

    def is_recent(self, blockhash, commitment="confirmed"):
        height = self.height(commitment)
        recent = self.blocks[max(0, height - BLOCKHASH_LIFETIME) : height + 1]
        return any(blockhash == known for known, _ in recent)

    def token_account(self, address):
        account = self.svm.get_account(address)
        is_token = account is not None and account.owner in (TOKEN, TOKEN_2022)
        if is_token and len(account.data) == TOKEN_ACCOUNT_BYTES:
            return TokenAccount.from_bytes(account.data)
        return None

    def simulate(self, transaction):
        """The error in its RPC form, or None, and the logs."""
        if not self.is_recent(transaction.message.recent_blockhash):
            return "BlockhashNotFound", []
        outcome = _on_its_own_thread(self.svm.simulate_transaction, transaction)
        return error_of(outcome), outcome.meta().logs()

    def send(self, transaction):
        """A transaction that runs gets a block, even if it fails. Any other is dropped."""
        signature = str(transaction.signatures[0])
        if signature in self.landed or not self.is_recent(transaction.message.recent_blockhash):
            return signature
        keys = transaction.message.account_keys
        lamports, tokens = self._balances(keys)
        outcome = _on_its_own_thread(self.svm.send_transaction, transaction)
        error = error_of(outcome)
        if error and "InstructionError" not in error:
            return signature
        self.mine(1)
        lamports_after, tokens_after = self._balances(keys)
        run = outcome.meta() if error else outcome
        meta = {
            "err": error,
            "status": {"Err": error} if error else {"Ok": None},
            "fee": lamports[0] - lamports_after[0],
            "preBalances": lamports,
            "postBalances": lamports_after,
            "preTokenBalances": tokens,
            "postTokenBalances": tokens_after,
            "innerInstructions": [],
            "loadedAddresses": {"writable": [], "readonly": []},
            "logMessages": run.logs(),
            "computeUnitsConsumed": run.compute_units_consumed(),
            "rewards": [],
        }
        result = {
            "slot": self.slot(),
            "blockTime": self.blocks[-1][1],
            "version": 0 if transaction.version() == 0 else "legacy",
            "transaction": [base64.b64encode(bytes(transaction)).decode(), "base64"],
            "meta": meta,
        }
        self.landed[signature] = transaction, result
        return signature

    def _balances(self, keys):
        tokens = [
            {
                "accountIndex": index,
                "mint": str(account.mint),
                "owner": str(account.owner),
                "programId": str(self.svm.get_account(key).owner),
                "uiTokenAmount": token_amount(account.amount),
            }
            for index, key in enumerate(keys)
            if (account := self.token_account(key))
        ]
        return [self.svm.get_balance(key) or 0 for key in keys], tokens


def error_of(outcome):
    if isinstance(outcome, FailedTransactionMetadata):
        return json.loads(TransactionStatus(0, err=outcome.err()).to_json())["err"]
    return None


def token_amount(amount):
    return {
        "amount": str(amount),
        "decimals": DECIMALS,
        "uiAmount": amount / 10**DECIMALS,
        "uiAmountString": f"{amount / 10**DECIMALS:f}".rstrip("0").rstrip("."),
    }


def memos_of(transaction):
    keys = transaction.message.account_keys
    steps = transaction.message.instructions
    return [step.data.decode() for step in steps if keys[step.program_id_index] == MEMO]


def _on_its_own_thread(execute, transaction):
    """LiteSVM's JIT leaves the thread's x87 registers in use.

    That spoils its next `long double` operation, which is how SQLite compares a real to an integer.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(execute, transaction).result()
