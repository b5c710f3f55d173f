"""A seller that does as little as it can, in a process of its own. It verifies nothing."""

import asyncio
import base64
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

OPTION = {
    "scheme": "exact",
    "network": "eip155:8453",
    "asset": "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913",
    "amount": "1000",
    "payTo": "0x" + "a1" * 20,
    "maxTimeoutSeconds": 300,
    "extra": {"name": "USD Coin", "version": "2"},
}
RECEIPT = {"success": True, "transaction": "0x" + "7" * 64, "network": "eip155:8453"}
MEGABYTE = bytes(1_000_000)


@contextmanager
def seller_process(roots: str = "") -> Iterator[str]:
    """Yields the seller's URL. /free costs nothing, and /megabytes/N is that large.

    With `roots`, it speaks https, and writes the certificate to trust in that file.
    """
    command = [sys.executable, "-m", "benchmarks.seller", roots]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def _head(status: str, length: int, **documents: object) -> bytes:
    lines = [f"HTTP/1.1 {status}", "Content-Type: application/json", f"Content-Length: {length}"]
    for name, document in documents.items():
        encoded = base64.b64encode(json.dumps(document).encode()).decode()
        lines.append(f"{name.replace('_', '-')}: {encoded}")
    return "\r\n".join([*lines, "", ""]).encode()


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    scheme = "https" if writer.get_extra_info("sslcontext") else "http"
    origin = "{}://{}:{}".format(scheme, *writer.get_extra_info("sockname"))
    while line := await reader.readline():
        path, headers = line.split()[1].decode(), await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", headers)
        unread = int(length[1]) if length else 0
        while unread:
            unread -= len(await reader.readexactly(min(unread, len(MEGABYTE))))
        if path == "/free":
            writer.write(_head("200 OK", 2) + b"{}")
        elif b"payment-signature" not in headers.lower():
            resource = {"url": origin + path, "description": "A forecast", "mimeType": "text/json"}
            challenge = {"x402Version": 2, "resource": resource, "accepts": [OPTION]}
            writer.write(_head("402 Payment Required", 2, payment_required=challenge) + b"{}")
        elif path.startswith("/megabytes/"):
            count = int(path.rpartition("/")[2])
            writer.write(_head("200 OK", count * len(MEGABYTE), payment_response=RECEIPT))
            for _ in range(count):
                writer.write(MEGABYTE)
                await writer.drain()
        else:
            writer.write(_head("200 OK", 2, payment_response=RECEIPT) + b"{}")


async def _main(roots: str) -> None:
    tls = None
    if roots:
        from guard402.serving.gateway.certificates import Authority

        authority = Authority(None, 86_400)
        authority.write_bundle(Path(roots), [])
        tls = authority.context_for("127.0.0.1")
    server = await asyncio.start_server(_serve, "127.0.0.1", 0, backlog=1024, ssl=tls)
    print(f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main(sys.argv[1]))
