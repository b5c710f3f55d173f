"""A running gateway, and the clients that reach it."""

import http.client
import json
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from anyio.from_thread import start_blocking_portal

from guard402.facade.reloading import LiveGuard
from guard402.facade.roster import add_agent
from guard402.serving.gateway.certificates import Authority
from guard402.serving.gateway.options import Options
from guard402.serving.gateway.server import open_gateway
from guard402.store.selection import Selection
from tests.cli.processes import COMMAND
from tests.rig.waiting import wait_until

WAYS = ("prefix", "proxy")  # For an https seller, "proxy" is by CONNECT.
PATIENCE = 30


class Gateway(ExitStack):
    """`guard` shares its store. A gateway in another process has none until a test sets it."""

    def __init__(self, url, ca, guard=None, process=None):
        super().__init__()
        self.url, self.ca, self.guard, self.process = url, ca, guard, process
        self.port = httpx.URL(url).port

    @cached_property
    def token(self):
        """That of the agent "scout", which has no limits of its own."""
        return self.add_agent("scout")

    @cached_property
    def trust(self):
        return ssl.create_default_context(cafile=self.ca)

    def add_agent(self, name, **limits):
        return add_agent(self.guard, name, limits)[1]

    def proxy_url(self, token=None):
        return self.url.replace("//", f"//agent:{token or self.token}@")

    def client(self, way="prefix", token=None, **options):
        """An httpx client that takes the seller's own URLs, whichever way it goes."""
        options = {"timeout": PATIENCE, "trust_env": False, "verify": self.trust} | options
        if way == "proxy":
            return self.enter_context(httpx.Client(proxy=self.proxy_url(token), **options))
        headers = {"Guard402-Token": token or self.token} | options.pop("headers", {})
        return self.enter_context(_Prefixed(self.url, headers=headers, **options))

    def connect(self):
        return self.enter_context(socket.create_connection(("127.0.0.1", self.port), PATIENCE))

    def head(self, url, *lines, method="GET"):
        """The bytes of a request by prefix."""
        own = [f"Host: 127.0.0.1:{self.port}", f"Guard402-Token: {self.token}"]
        return "\r\n".join([f"{method} /{url} HTTP/1.1", *own, *lines, "", ""]).encode()

    def ask(self, request):
        """Sends bytes on a new connection, and gives its socket."""
        connection = self.connect()
        connection.sendall(request)
        return connection

    def tunnel(self, authority, token=None):
        """A connection, and the status with which its CONNECT was answered."""
        login = f"Proxy-Authorization: Bearer {token or self.token}"
        request = f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n\r\n"
        connection = self.ask(request.encode())
        return connection, int(read_until(connection, b"\r\n\r\n").split()[1])

    def payments_once_ended(self, count=1):
        """The payments, once there are so many and no call owns any."""

        def ended():
            rows = list(self.guard._store.payments(Selection()))
            return len(rows) == count and not any(row.owner for row in rows)

        wait_until(ended)
        return self.guard.payments()

    def kill(self):
        """Returns once its leases are gone, which takes PostgreSQL a moment to see."""
        self.process.kill()
        self.process.wait()
        store = self.guard._store
        owners = [row.owner for row in store.payments(Selection()) if row.owner]
        wait_until(lambda: not store.read(lambda ledger: any(map(ledger.is_alive, owners))))

    def delivered(self, count=1):
        return [payment.delivered for payment in self.payments_once_ended(count)]


def read_until(connection, end):
    received = b""
    while not received.endswith(end):
        byte = connection.recv(1)
        assert byte, f"it closed after {received!r}"
        received += byte
    return received


def read_answer(connection):
    """(status, body)."""
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer.status, answer.read()


def spend_until_refused(client, url):
    """How many purchases an agent gets before its budget stops it."""
    bought = 0
    while (answer := client.get(url)).is_success:
        bought += 1
    assert code_of(answer) == (402, "budget")
    return bought


def code_of(answer):
    return answer.status_code, answer.json()["error"]["code"]


class _Prefixed(httpx.Client):
    def __init__(self, prefix, **options):
        super().__init__(**options)
        self._prefix = prefix

    def build_request(self, method, url, **options):
        return super().build_request(method, f"{self._prefix}/{url}", **options)


@contextmanager
def gateway_on_a_thread(guard, **options):
    authority = Authority(None, 3600)
    opening = open_gateway(LiveGuard(guard), authority, Options(**options))
    with (
        TemporaryDirectory() as folder,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(opening) as url,
        Gateway(url, Path(folder, "ca.pem"), guard) as gateway,
    ):
        own_roots = filter(None, [os.environ.get("SSL_CERT_FILE")])
        authority.write_bundle(gateway.ca, list(map(Path, own_roots)))
        yield gateway


@contextmanager
def serve_process(flags, environment):
    command = [*COMMAND, "serve", "--port", "0", "--json", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        try:
            ready = json.loads(process.stdout.readline())
            with Gateway(ready["gateway"], Path(ready["ca"]), process=process) as gateway:
                gateway.ready = ready
                yield gateway
        finally:
            process.kill()
