"""Sends every connection of a manual's example to the stage, and none beyond loopback.

Python imports this at its start, since the stage puts this folder on PYTHONPATH.
"""

import os
import socket

from guard402.io import destinations

_LOOPBACK, _STAGE_PORT = "127.0.0.1", int(os.environ["STAGE_PORT"])
_resolve, _connect, _is_public = socket.getaddrinfo, socket.socket.connect, destinations.is_public


def resolve(host, *arguments, **options):
    return _resolve(_LOOPBACK, *arguments, **options)


def connect(self, address):
    if self.family != socket.AF_UNIX:
        host, port, *_ = address
        assert host == _LOOPBACK, f"an example reached for {host}"
        address = host, _STAGE_PORT if port == 443 else port
    return _connect(self, address)


socket.getaddrinfo, socket.socket.connect = resolve, connect
# The stage plays public hosts, so the examples need no --allow-private.
destinations.is_public = lambda address: str(address) == _LOOPBACK or _is_public(address)
