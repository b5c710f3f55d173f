"""Leases as advisory locks.

A process holds all its leases on one connection, so they die with that connection. It locks
several at a time, and unlocks the unused ones with the next batch, so that a lease seldom costs a
round trip.
"""

import secrets
import threading
from collections import deque
from contextlib import suppress
from queue import SimpleQueue

import psycopg

from guard402.io.patience import current_patience
from guard402.store.postgres.link import Address, Link

# The open transaction pins this connection to one server session behind a pooler, which then
# ends that session when we die. It holds no snapshot, so it does not delay vacuum. The keepalives
# let the server notice a machine that vanished.
_PIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0;"
    " SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5;"
    " SET LOCAL tcp_keepalives_count = 3"
)


_BATCH = 16


class Leases:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._link = Link(address, lambda connection: connection.execute(_PIN))
        self._start_afresh()

    def forget(self) -> None:
        """Resets a forked child, which has none of its parent's leases or threads."""
        self._link.abandon()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._turn = threading.RLock()
        self._spare: list[str] = []
        self._held: dict[str, int] = {}  # the generation of the connection that locked each
        # Finalizers add to these at any moment, so they need no turn.
        self._unused: deque[tuple[str, int]] = deque()
        self._urgent: deque[tuple[str, int]] = deque()
        self._wake: SimpleQueue[bool] = SimpleQueue()
        self._unlocker: threading.Thread | None = None

    def take(self) -> str:
        patience = current_patience()
        with self._turn:
            if not (self._link.is_open and self._spare):
                # Otherwise each caller in the queue would wait for a hung server in its turn.
                if not patience.seconds_left:
                    raise self._address.too_busy()
                self._spare = []
                fresh = [secrets.token_hex(7) for _ in range(_BATCH)]
                locks = [f"pg_advisory_lock({int(lease_id, 16)})" for lease_id in fresh]
                self._link.run(lambda _: f"SELECT {', '.join(locks)}{self._unlocks(self._unused)}")
                self._spare = fresh
            if self._unlocker is None:
                self._unlocker = threading.Thread(target=self._unlock, daemon=True)
                self._unlocker.start()
            lease_id = self._spare.pop()
            self._held[lease_id] = self._link.generation
            return lease_id

    def release(self, lease_id: str, is_unused: bool) -> None:
        """Never waits for the server, since event loops and the garbage collector call it."""
        if (generation := self._held.pop(lease_id, None)) is None:
            return
        (self._unused if is_unused else self._urgent).append((lease_id, generation))
        if not is_unused or len(self._unused) > 4 * _BATCH:
            self._wake.put(True)

    def flush(self) -> None:
        """Returns once the server has unlocked every lease that a payment may still name."""
        if self._urgent:
            self._unlock_all()

    def _unlock_all(self) -> None:
        # A failure drops the connection, and the locks with it.
        with self._turn, suppress(psycopg.Error):
            urgent = deque(self._urgent.copy())
            count, unlocks = len(urgent), self._unlocks(urgent) + self._unlocks(self._unused)
            try:
                if unlocks and self._link.is_open:
                    self._link.run(f"SELECT 1{unlocks}", is_repeatable=False)
            finally:
                for _ in range(count):  # Until now, `flush` has had to wait for them.
                    self._urgent.popleft()

    def _unlocks(self, leases: deque[tuple[str, int]]) -> str:
        """Empties `leases` into SQL. One from an earlier connection has died with it."""
        taken = [leases.popleft() for _ in range(len(leases))]
        ours = (lease_id for lease_id, generation in taken if generation == self._link.generation)
        return "".join(f"; SELECT pg_advisory_unlock({int(lease_id, 16)})" for lease_id in ours)

    def _unlock(self) -> None:
        while self._wake.get():
            self._unlock_all()

    def close_if_idle(self) -> None:
        with self._turn:
            if not self._held:
                self.close()

    def close(self) -> None:
        with self._turn:
            self._link.drop()
            if self._unlocker is not None:
                self._wake.put(False)
                self._unlocker = None


class PostgresLease:
    def __init__(self, leases: Leases) -> None:
        self.id = ""
        self._leases = leases

    def take(self) -> None:
        self.id = self.id or self._leases.take()

    def release(self, *, is_unused: bool = False) -> None:
        self._leases.release(self.id, is_unused)

    __del__ = release
