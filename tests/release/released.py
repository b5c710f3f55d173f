"""Runs release 0.1.0, taken from this repository's history, in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

COMMIT = "04c7886"
KEY = "42" * 32
_ROOT = Path(__file__).parents[2]

# Answers each line of input, the arguments of one request, with the status or the refusal.
_BUYER = """
import json, sys
import httpx
from guard402 import EvmSigner, Guard, GuardError

key, store, check_only = json.loads(sys.argv[1])
client = Guard([EvmSigner.from_key(key)], store=store, check_only=check_only).wrap(httpx.Client())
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
    def buyer(self, store, check_only=False):
        """Yields request(method, url, **httpx_arguments), made by one long-lived guard."""
        with self._start("-c", _BUYER, json.dumps([KEY, store, check_only])) as process:

            def request(method, url, **arguments):
                line = json.dumps({"method": method, "url": url, **arguments})
                print(line, file=process.stdin, flush=True)
                return json.loads(process.stdout.readline())

            yield request
