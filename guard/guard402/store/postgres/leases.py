"""Leases as advisory locks.

A process holds all its leases on one connection, so they die with that connection.
"""

import secrets
import threading
from contextlib import suppress
from queue import SimpleQueue

import psycopg

from guard402.store.postgres.link import Address, Link

# The open transaction pins this connection to one server session behind a pooler, which then
# ends that session when we die. It holds no snapshot, so it does not delay vacuum. The keepalives
# let the server notice a machine that vanished.
_PIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0;"
    " SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5;"
    " SET LOCAL tcp_keepalives_count = 3"
)


class Leases:
    def __init__(self, address: Address) -> None:
        self.link = Link(address, lambda connection: connection.execute(_PIN))
        self._start_afresh()

    def forget(self) -> None:
        """Resets a forked child, which has none of its parent's leases or threads."""
        self.link.abandon()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.ours: dict[str, bool] = {}  # A released lease is False until the server unlocks it.
        self._turn = threading.Lock()
        self._released: SimpleQueue[str | None] = SimpleQueue()
        self._unlocker: threading.Thread | None = None

    def take(self, lease_id: str) -> None:
        with self._turn:
            self.link.open_with(f"SELECT pg_advisory_lock({int(lease_id, 16)})")
            self.ours[lease_id] = True
            if self._unlocker is None:
                self._unlocker = threading.Thread(target=self._unlock, daemon=True)
                self._unlocker.start()

    def release(self, lease_id: str) -> None:
        """Releases a lease without waiting for the server.

        Event loops and the garbage collector call this and must not block, so a thread does the
        unlocking.
        """
        if lease_id in self.ours:
            self.ours[lease_id] = False
            self._released.put(lease_id)

    def close(self) -> None:
        with self._turn:
            self.link.drop()
            if self._unlocker is not None:
                self._released.put(None)
                self._unlocker = None

    def _unlock(self) -> None:
        while (lease_id := self._released.get()) is not None:
            # A failure drops the connection, and the lock with it.
            with self._turn, suppress(psycopg.Error):
                if self.link.is_open:
                    self.link.open_with(f"SELECT pg_advisory_unlock({int(lease_id, 16)})")
            self.ours.pop(lease_id, None)


class PostgresLease:
    def __init__(self, leases: Leases) -> None:
        self.id = secrets.token_hex(7)
        self._leases = leases
        self._taken = False

    def take(self) -> None:
        if not self._taken:
            self._taken = True
            self._leases.take(self.id)

    def release(self) -> None:
        if self._taken:
            self._taken = False
            self._leases.release(self.id)

    __del__ = release
