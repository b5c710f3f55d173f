"""How reconciliation scales: `python -m benchmarks.reconcile`.

Times `guard402 reconcile FILE --json` within a fresh process, after its imports. Half of the steps
are signed Solana transfers, which a loopback RPC in this process serves.
"""

import base64
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from secrets import token_hex
from typing import Any

from solders.hash import Hash
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair
from solders.message import MessageV0
from solders.pubkey import Pubkey
from solders.transaction import VersionedTransaction

from guard402.model.networks import SOLANA_MAINNET
from guard402.schemes.solana.memo import binding_memo

SMALL, LARGE, ROUNDS, TARGET = 10_000, 100_000, 3, 12
USDC = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
TOKEN = Pubkey.from_string("TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA")
MEMO = Pubkey.from_string("MemoSq4gqABAXKb96qnH8TysNcWxMyWCqXgDLGmfcHr")
PAYER, PAYEE = Keypair(), Pubkey.new_unique()
ACCOUNTS = Pubkey.new_unique(), Pubkey.from_string(USDC), Pubkey.new_unique(), PAYER.pubkey()
TIMED = """
import sys, time
import httpx, rich.progress
import guard402.facade.config, guard402.facade.guard, guard402.facade.reconciliation
from guard402_cli.main import run
start = time.process_time()
code = run(sys.argv[1:])
print(code, time.process_time() - start, file=sys.stderr)
"""
chain: dict[str, Any] = {}
posts: list[int] = []


class Rpc(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        calls = json.loads(self.rfile.read(int(self.headers["content-length"])))
        posts.append(len(calls))
        genesis = SOLANA_MAINNET.partition(":")[2]
        answers = [
            {"id": call["id"], "result": chain[call["params"][0]] if call["params"] else genesis}
            for call in calls
        ]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answers).encode())

    def log_message(self, *_: Any) -> None:
        pass


def settle(task: str) -> dict[str, Any]:
    memo = binding_memo("bench", task, token_hex(16))
    metas = [AccountMeta(key, key == PAYER.pubkey(), True) for key in ACCOUNTS]
    transfer = Instruction(TOKEN, b"\x0c" + (10_000).to_bytes(8, "little") + b"\x06", metas)
    instructions = [transfer, Instruction(MEMO, memo.encode(), [])]
    message = MessageV0.try_compile(PAYER.pubkey(), instructions, [], Hash.default())
    transaction = VersionedTransaction(message, [PAYER])
    balances = [
        {"accountIndex": message.account_keys.index(account), "mint": USDC, "owner": str(owner)}
        for account, owner in ((ACCOUNTS[0], PAYER.pubkey()), (ACCOUNTS[2], PAYEE))
    ]
    signature = str(transaction.signatures[0])
    chain[signature] = {
        "slot": 1,
        "transaction": [base64.b64encode(bytes(transaction)).decode(), "base64"],
        "meta": {"err": None, "preTokenBalances": balances, "postTokenBalances": balances},
    }
    claim = {"network": "solana", "asset": USDC, "payer": str(PAYER.pubkey()), "pay_to": str(PAYEE)}
    return claim | {"amount": "10000", "transaction": signature, "memo": memo}


def step(number: int) -> dict[str, Any]:
    """Of each ten: five payments, four in one chain of retries, and one that is shared."""
    task = f"task-{number // 100}"
    own = {"id": str(number), "task_key": task, "usage": {"requests": 1}}
    if number % 2:
        return own | {"price": {"source": "PS-2"}, "settlement": settle(task)}
    cost = {"id": str(number), "amount": "0.01", "currency": "USD"}
    if number % 10:
        return own | cost | {"retry_of": str(number - 2 - 2 * (number % 10 == 2))}
    return cost | {"allocation": {"key": "K2", "unit": "requests", "targets": [task, "other"]}}


def measure(file: Path, home: str) -> tuple[float, int]:
    """CPU seconds and RPC requests."""
    posts.clear()
    command = [sys.executable, "-c", TIMED, "reconcile", str(file), "--json"]
    environment = os.environ | {"GUARD402_HOME": home, "GUARD402_CONFIG": f"{home}/config.toml"}
    done = subprocess.run(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    assert done.stderr.startswith("0 "), done.stderr
    _, seconds = done.stderr.split()
    return float(seconds), len(posts)


def main() -> None:
    steps = list(map(step, range(LARGE)))
    with ThreadingHTTPServer(("127.0.0.1", 0), Rpc) as rpc, tempfile.TemporaryDirectory() as home:
        threading.Thread(target=rpc.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{rpc.server_port}"
        Path(home, "config.toml").write_text(f'[rpc]\nsolana = "{url}"\n')
        files = {count: Path(home, f"{count}.json") for count in (SMALL, LARGE)}
        for count, file in files.items():
            totals = dict.fromkeys(("USD", "USDC"), count // 200)
            record = {"format": "guard402-run-record/1", "run_id": "bench", "steps": steps[:count]}
            file.write_text(json.dumps(record | {"declared_total": totals}))
        rounds = [[measure(file, home) for file in files.values()] for _ in range(ROUNDS)]
        rpc.shutdown()
    for count, (seconds, requests) in zip(files, rounds[-1], strict=True):
        print(f"{count:>7,} steps: {seconds:.1f} s of CPU, {requests:,} RPC requests")
    cpu = statistics.median(large[0] / small[0] for small, large in rounds)
    print(f"{LARGE:,} steps against {SMALL:,}: CPU {cpu:.1f}x (target {TARGET}x)")
    sys.exit(cpu > TARGET)


if __name__ == "__main__":
    main()
