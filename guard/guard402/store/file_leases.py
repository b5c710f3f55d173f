"""Leases for a SQLite store: one locked byte each, in a file beside it.

The system drops a byte lock when its process dies, and a forked child does not inherit it.
Locks belong to the process, which loses them all if it closes any handle on the file. So a
process opens each file once, and the process's own leases are also kept in a set.
"""

import os
import secrets
import sys
import threading
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    _seeking = threading.RLock()

    def _lock(fd: int, byte: int, *, shared: bool = False, release: bool = False) -> None:
        with _seeking:
            os.lseek(fd, byte, os.SEEK_SET)
            msvcrt.locking(fd, msvcrt.LK_UNLCK if release else msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(fd: int, byte: int, *, shared: bool = False, release: bool = False) -> None:
        mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB
        fcntl.lockf(fd, fcntl.LOCK_UN if release else mode, 1, byte)


class LeaseFile:
    """A process has one for each store. It stays open for as long as any of its leases is held."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd: int | None = None
        self._held: set[tuple[int, str]] = set()  # (process id, lease id); a fork changes the first
        self._turns: dict[int, threading.RLock] = {}  # by process, since a fork may copy a held one

    def _turn(self) -> threading.RLock:
        pid = os.getpid()
        return self._turns.get(pid) or self._turns.setdefault(pid, threading.RLock())

    def _open(self) -> int:
        if self._fd is None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        return self._fd

    def lock(self, lease_id: str) -> None:
        with self._turn():
            self._held.add((os.getpid(), lease_id))
            _lock(self._open(), int(lease_id, 16))

    def unlock(self, lease_id: str) -> None:
        # It needs no turn, since the file stays open while this lease is listed.
        if (os.getpid(), lease_id) in self._held and self._fd is not None:
            with suppress(OSError):
                _lock(self._fd, int(lease_id, 16), release=True)
        self._held.discard((os.getpid(), lease_id))

    def is_alive(self, lease_id: str) -> bool:
        if (os.getpid(), lease_id) in self._held:
            return True
        with self._turn():
            fd = self._open()
            try:
                _lock(fd, int(lease_id, 16), shared=True)
            except (PermissionError, BlockingIOError):
                return True
            _lock(fd, int(lease_id, 16), release=True)
        return False

    def close(self) -> None:
        with self._turn():
            is_in_use = any(pid == os.getpid() for pid, _ in self._held.copy())
            if self._fd is not None and not is_in_use:
                fd, self._fd = self._fd, None
                os.close(fd)

    __del__ = close


class FileLease:
    def __init__(self, file: LeaseFile, keeper: object) -> None:
        self.id = secrets.token_hex(7)
        self._file, self._is_taken = file, False
        self._keeper = keeper  # Held, so that the store's database is not opened twice.

    def take(self) -> None:
        if not self._is_taken:
            self._is_taken = True
            self._file.lock(self.id)

    def release(self, *, is_unused: bool = False) -> None:
        if self._is_taken:
            self._file.unlock(self.id)
            self._is_taken = False

    __del__ = release
