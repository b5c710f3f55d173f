"""Serves the console on loopback, from a thread of its own."""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import uvicorn

from guard402.facade.reloading import LiveGuard
from guard402.model.errors import InputError
from guard402.serving.console.app import console_app

_LOOPBACK = "127.0.0.1"
_SHUTDOWN_SECONDS = 2


class Console(NamedTuple):
    port: int
    url: str  # It holds the secret, in the fragment, which a browser never sends.


@contextmanager
def open_console(guard: LiveGuard, port: int) -> Iterator[Console]:
    """Serves until the block ends, under a new secret. Port 0 picks a free one.

    Raises InputError if the port is taken, and StoreError if the store cannot be used.
    """
    with guard.use() as current:
        _ = current.frozen  # A bad store should stop us now, and not each request.
    secret = secrets.token_hex(24)
    config = uvicorn.Config(
        console_app(guard, secret),
        http="h11",
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    with _listen(port) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer lags 40 ms.
        port = listener.getsockname()[1]
        thread = threading.Thread(
            target=server.run, args=[[listener]], name="guard402-console", daemon=True
        )
        thread.start()
        try:
            yield Console(port, f"http://{_LOOPBACK}:{port}/#secret={secret}")
        finally:
            server.should_exit = True
            thread.join()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_LOOPBACK, port))
    except OSError as error:
        message = f"The console cannot listen on port {port}: {error.strerror}."
        raise InputError("cannot_listen", message, "Name another port, or 0 for any.") from None
