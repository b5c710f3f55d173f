"""Runs release 0.1.0, taken from this repository's history, in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from solders.keypair import Keypair

COMMIT = "04c7886"
KEY = "42" * 32
SOLANA_KEY = str(Keypair.from_seed(bytes.fromhex(KEY)))
_ROOT = Path(__file__).parents[2]

# Answers each line of input, the arguments of one request, with the status or the refusal.
_BUYER = """
import json, sys
import httpx
from guard402 import EvmSigner, Guard, GuardError, SolanaSigner

key, solana_key, store, check_only, pauses = json.loads(sys.argv[1])
signers = [EvmSigner.from_key(key), SolanaSigner.from_key(solana_key)]
sign = signers[0].sign

async def sign_when_told(*arguments):
    input('"signing"\\n')
    return await sign(*arguments)

if pauses:
    signers[0].sign = sign_when_told
client = Guard(signers, store=store, check_only=check_only).wrap(httpx.Client())
for line in sys.stdin:
    try:
        print(json.dumps(client.request(**json.loads(line)).status_code), flush=True)
    except GuardError as error:
        print(json.dumps(error.code), flush=True)
"""


class Release:
    def __init__(self, folder):
        archive = subprocess.run(
            ["git", "-C", _ROOT, "archive", COMMIT, "guard", "cli"], capture_output=True
        )
        if archive.returncode:
            pytest.skip(f"needs commit {COMMIT}, which this copy of the repository lacks")
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        self._path = os.pathsep.join(str(folder / root) for root in ("guard", "cli"))

    def _start(self, *arguments):
        return subprocess.Popen(
            [sys.executable, *arguments],
            env=os.environ | {"PYTHONPATH": self._path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def command(self, *arguments):
        """Runs `guard402 ARGUMENTS --json`, and gives what it prints."""
        return json.loads(self._start("-m", "guard402_cli", *arguments, "--json").communicate()[0])

    @contextmanager
    def buyer(self, store, check_only=False, while_signing=None):
        """Yields request(method, url, **httpx_arguments), made by one long-lived guard."""
        settings = [KEY, SOLANA_KEY, store, check_only, bool(while_signing)]
        with self._start("-c", _BUYER, json.dumps(settings)) as process:

            def request(method, url, **arguments):
                line = json.dumps({"method": method, "url": url, **arguments})
                print(line, file=process.stdin, flush=True)
                while (answer := json.loads(process.stdout.readline())) == "signing":
                    while_signing()
                    print(file=process.stdin, flush=True)
                return answer

            yield request
