"""A new user's home and terminal, and stand-ins for every host that the manual names.

The examples run unchanged, as real processes, over TLS to one server on loopback.
"""

import os
import pty
import re
import secrets
import ssl
import subprocess
import sys
import termios
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import httpx

from guard402 import EvmSigner, Guard, GuardError, Policy
from guard402.chain.settings import PUBLIC_RPCS
from guard402.model.addresses import checksummed
from guard402.opinions.services import agent
from guard402.serving.gateway.certificates import Authority
from guard402.store import open_store
from guard402.testing import SandboxSeller
from guard402.testing.chain import PretendChain
from guard402.testing.serving import InProcess, _Server
from tests.opinions.standins import AGENT_PAYEE
from tests.release.released import Release

COLUMNS = 100
_SHOWN_HOME = "/home/you"
_ESCAPE = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")


class Stage:
    """A page's `<!-- stage: … -->` is Python, in which these methods, `api` and `geo` are names."""

    def __init__(self, home, port):
        self._home, self._key = home, secrets.token_hex(32)
        self._hosts, self._charges, self._block = {}, {}, ""
        self._config = home / ".config/guard402/config.toml"
        self._store = home / ".local/state/guard402/ledger.sqlite3"
        self._environment = {
            "HOME": str(home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": str(Path(__file__).with_name("rerouting")),
            "STAGE_PORT": str(port),
            "SSL_CERT_FILE": str(home / ".ca.pem"),
            "GUARD402_EVM_KEY": self._key,
            **{"TZ": "UTC", "TERM": "dumb", "LANG": "C.UTF-8"},
        }
        self.api, self.geo = self.sell("api.example.com"), self.sell("geo.example.org", "0.05")
        self.sell("x402.org", network="base-sepolia")
        self._hosts["hooks.example.com"] = lambda request: httpx.Response(200)

    def direct(self, direction, block_before):
        self._block = block_before
        exec(direction, {name: getattr(self, name) for name in dir(self) if name[0] != "_"})

    def shell(self, command):
        """Gives what a terminal shows. Nothing can be typed, so no command asks a question."""
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (24, COLUMNS))
        streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
        chunks = []
        with subprocess.Popen(
            ["bash", "-c", command], cwd=self._home, env=self._environment, **streams
        ):
            os.close(terminal)
            with suppress(OSError):  # Linux ends a terminal's output with EIO.
                chunks.extend(iter(lambda: os.read(screen, 65_536), b""))
        os.close(screen)
        text = _ESCAPE.sub("", b"".join(chunks).decode()).replace(str(self._home), _SHOWN_HOME)
        return "".join(f"{line.rstrip()}\n" for line in text.rstrip().splitlines())

    def python(self, code):
        (self._home / "example.py").write_text(code)
        return self.shell("python example.py")

    def respond(self, request):
        host = request.headers["host"]
        request.url = request.url.copy_with(scheme="https", host=host, port=None)
        return self._hosts[host](request)

    # The user

    def new_user(self):
        """Has no key yet, and has exported a passphrase."""
        del self._environment["GUARD402_EVM_KEY"]
        self._environment["GUARD402_PASSPHRASE"] = "throw-away"

    def save(self, name):
        """Saves the block above as a file."""
        (self._home / name).write_text(self._block)

    def save_config(self):
        self.config(self._block)

    def config(self, text):
        self._config.parent.mkdir(parents=True, exist_ok=True)
        self._config.write_text(text)

    def use_rpcs(self):
        self.config('rpc = "public"')

    # The hosts

    def sell(self, host, price="0.01", network="base", **options):
        """Puts a sandbox seller there. Its network's public RPCs show what all sellers charged."""
        seller = SandboxSeller(price, network=network, **options)
        seller.pay_to = checksummed(f"0x{sha256(host.encode()).hexdigest()[:40]}")
        seller.charges = self._charges.setdefault(network, [])
        self._hosts[host] = seller._answer
        chain = PretendChain(seller._asset, seller.charges, is_metered=False)
        self._hosts |= {httpx.URL(url).host: chain.answer for url in PUBLIC_RPCS[network]}
        return seller

    def service_says(self, **answer):
        """402xAgent gives this for its fee."""
        host = httpx.URL(agent.URL).host
        service = self.sell(host, "0.02", content=lambda _: httpx.Response(200, json=answer))
        service.pay_to = AGENT_PAYEE

    # What happened earlier

    def buy(self, url, times=1, **scope):
        """Asks for `url` as the user's own program would, whether or not it is then paid."""
        store = open_store(str(self._store), lambda: time.time())
        with Guard([EvmSigner.from_key(self._key)], Policy(), store=store) as guard:
            client = guard.wrap(httpx.Client(transport=InProcess(self.respond)))
            for _ in range(times):
                with guard.scope(**scope), suppress(GuardError):
                    client.get(f"https://{url}")

    def spend_last_month(self):
        then = datetime.now(UTC).replace(day=1) - timedelta(days=15)
        with mock.patch("time.time", then.timestamp):
            self.buy("api.example.com/search", 38)
            self.buy("api.example.com/search", 2, run="job-7", task="search")
            self.buy("geo.example.org/lookup", 4)
            self.geo.lose_answers(status=502)
            self.buy("geo.example.org/lookup")

    def pay_with_release(self):
        """Release 0.1.0 makes the store, and pays three times."""
        with (
            TemporaryDirectory() as folder,
            Release(Path(folder)).buyer(str(self._store)) as request,
            SandboxSeller().serve() as url,
        ):
            assert [request("GET", url) for _ in range(3)] == [200] * 3


@contextmanager
def open_stage():
    authority = Authority(None, lifetime_seconds=3600)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.sni_callback = lambda peer, name, _: setattr(peer, "context", authority.context_for(name))
    with (
        # A long path would wrap where a real home's does not.
        TemporaryDirectory(dir="/tmp") as home,
        _Server(lambda request: stage.respond(request)) as server,
        mock.patch("guard402.testing.chain._AMPLE_DOLLARS", 10),
    ):
        stage = Stage(Path(home).resolve(), server.server_port)
        authority.write_bundle(Path(home, ".ca.pem"), roots=[])
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield stage
        finally:
            server.shutdown()
