"""Serve an ASGI app on a free loopback port."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def serve(app, **config):
    """Run `app` in a thread and yield its base URL. `config` goes to `uvicorn.Config`."""
    defaults = {
        "log_config": None,  # leave the logging set-up of the test process alone
        "access_log": False,
        "lifespan": "off",
        "loop": "asyncio",
        "http": "h11",
        "ws": "none",
        "proxy_headers": False,
        "timeout_graceful_shutdown": 2,
    }
    server = uvicorn.Server(uvicorn.Config(app, **defaults | config))
    server.config.load()
    # The socket listens before the thread starts, so early callers wait in its backlog.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        scheme = "https" if server.config.is_ssl else "http"
        url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)
