"""Runs one module's cases under caps on memory and CPU: python -m tests.limits.trial MODULE.

A case takes a Site and a size. It gives True if the product took that size whole, and False if it
did what docs/reference/limits.md says happens past the limit. Anything else is an error.
"""

import importlib
import json
import os
import resource
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

from guard402 import EvmSigner, Guard, GuardError, Policy
from guard402.model import limits
from guard402_cli import main
from tests.shop import Shop
from tests.stalls import open_stall

MEMORY_BYTES = 1024 * limits.MIB
CPU_SECONDS = 60
SHORT_SECONDS = 0.2


class Case(NamedTuple):
    limit: str
    run: Callable
    trials: list  # of (the limit's value, the size, whether it is within)


def _adds(name, trials):
    def add(run):
        vars(sys.modules[run.__module__]).setdefault("CASES", []).append(Case(name, run, trials))
        return run

    return add


def ceiling(name, *, step=1, lowered=None, sparse=False):
    """Just below, at, just above and at ten times.

    `lowered` replaces a limit that is too costly to fill. With `sparse`, the real one is still
    tried from above, since a sparse file of any size costs nothing.
    """
    real = getattr(limits, name)
    most = lowered or real
    trials = [(most, size, size <= most) for size in (most - step, most, most + step, most * 10)]
    return _adds(name, trials + [(real, size, False) for size in (real + 1, real * 10) if sparse])


def floor(name, *, step=1):
    least = getattr(limits, name)
    sizes = (least - step, least, least + step, least * 10)
    return _adds(name, [(least, size, size >= least) for size in sizes])


def deadline(name):
    """The size is whether the other side hangs for good. If so, the deadline is lowered."""
    return _adds(name, [(getattr(limits, name), False, True), (SHORT_SECONDS, True, False)])


def taken(call, refusal):
    """True if `call` works, and False if its error has the words `refusal`."""
    try:
        call()
    except GuardError as error:
        assert refusal in str(error), error
        return False
    return True


def either(text, within, past):
    assert (within in text) != (past in text), text[:1000]
    return within in text


class Site(ExitStack):
    """What one trial needs, all its own."""

    def __enter__(self):
        self.folder = Path(self.enter_context(TemporaryDirectory()))
        self.enter_context(patch.dict(os.environ, GUARD402_HOME=str(self.folder)))
        self.stall, self.shop = self.enter_context(open_stall()), Shop()
        self.over = threading.Event()
        return self

    def __exit__(self, *error):
        self.over.set()
        return super().__exit__(*error)

    def guard(self, policy=None, **arguments):
        signer = EvmSigner.from_key(secrets.token_hex(32))
        return self.enter_context(Guard([signer], Policy(**policy or {}), **arguments))

    def file(self, text, size=0, name="input"):
        """Filled with spaces up to `size`. Past 64 MiB it is sparse, and only its size counts."""
        path = self.folder / name
        path.write_text(text.ljust(size if size <= 64 * limits.MIB else 0))
        os.truncate(path, max(size, len(text)))
        return path

    def route(self, answer, path="/"):
        self.stall.routes[path] = answer
        return self.stall.url + path

    def hang(self, hangs):
        if hangs:
            self.over.wait()

    def slow(self, hangs, answer=(200, {}, b"{}"), path="/"):
        return self.route(lambda _: self.hang(hangs) or answer, path)

    def resolve_with(self, resolver):
        self.enter_context(patch("guard402.io.destinations.system_resolver", resolver))

    def cli(self, *arguments):
        """All that the command prints."""
        file = self.folder / "output"
        with file.open("a") as output, redirect_stdout(output), redirect_stderr(output):
            main.run(list(map(str, arguments)))
        return file.read_text()


def padded(document, size):
    """A stall's answer of `size` bytes, which is never all in memory."""

    def answer(handler):
        handler.send_response(200)
        handler.send_header("content-length", str(size))
        handler.end_headers()
        text = json.dumps(document(handler) if callable(document) else document).encode()
        handler.wfile.write(text)
        for left in range(size - len(text), 0, -65_536):
            handler.wfile.write(b" " * min(left, 65_536))

    return answer


def cases_in(module):
    return importlib.import_module(f"tests.limits.{module}").CASES


def _loopback_only(host, *arguments, resolve=socket.getaddrinfo, **options):
    if not os.fsdecode(host).startswith("127."):
        raise socket.gaierror(socket.EAI_NONAME, "only loopback is in reach")
    return resolve(host, *arguments, **options)


def _failures(case):
    for value, size, within in case.trials:
        try:
            with patch.object(limits, case.limit, value), Site() as site:
                found = case.run(site, size)
        except Exception as error:
            found = repr(error)[:600]
        if found is not within:
            yield f"{case.limit} = {value}, {case.run.__name__}({size}): {found}, not {within}"


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    socket.getaddrinfo = _loopback_only
    print(json.dumps([failure for case in cases_in(sys.argv[1]) for failure in _failures(case)]))
