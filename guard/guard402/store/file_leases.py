"""Leases for a SQLite store: one locked byte each, in a file beside it.

The system drops a byte lock when its process dies, and a forked child does not inherit it.
Locks belong to the process, which loses them all if it closes any handle on the file. So each
file is opened once and stays open, and the process's own leases are also kept in a set.
"""

import errno
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
    import threading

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


_handles: dict[tuple[int, int], int] = {}  # by device and inode
_ours: set[tuple[int, str]] = set()  # by process id, which a fork changes, and lease id


def open_lease_file(path: Path) -> int:
    with suppress(FileNotFoundError, KeyError):
        status = path.stat()
        return _handles[status.st_dev, status.st_ino]
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    status = os.fstat(fd)
    return _handles.setdefault((status.st_dev, status.st_ino), fd)


def is_alive(fd: int, lease_id: str) -> bool:
    if (os.getpid(), lease_id) in _ours:
        return True
    try:
        _lock(fd, int(lease_id, 16), shared=True)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            return True
        raise
    _lock(fd, int(lease_id, 16), release=True)
    return False


class FileLease:
    def __init__(self, handle: Callable[[], int]) -> None:
        self.id = secrets.token_hex(7)
        self._handle = handle
        self._fd: int | None = None

    def take(self) -> None:
        if self._fd is None:
            self._fd = self._handle()
            _ours.add((os.getpid(), self.id))
            _lock(self._fd, int(self.id, 16))

    def release(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            with suppress(OSError):
                _lock(fd, int(self.id, 16), release=True)
            _ours.discard((os.getpid(), self.id))

    __del__ = release
