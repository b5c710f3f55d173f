"""Buys once from a sandbox seller by way of one extra. `.ci/packaging` runs it."""

import asyncio
import os
import subprocess
import sys

import httpx

from guard402.testing import SandboxSeller, throwaway_guard


def with_requests(guard, url):
    import requests

    guard.wrap(requests.Session()).get(url)


def with_aiohttp(guard, url):
    import aiohttp

    async def buy():
        async with guard.wrap(aiohttp.ClientSession()) as session, session.get(url) as response:
            await response.read()

    asyncio.run(buy())


def with_serve(guard, url):
    command = ["guard402", "run", "--allow-private", "--", "curl", "-fsS", url]
    subprocess.run(command, env=os.environ | {"GUARD402_EVM_KEY": "42" * 32}, check=True)


def with_otel(guard, url):
    from opentelemetry import trace

    with trace.get_tracer("agent").start_as_current_span("job"):
        guard.wrap(httpx.Client()).get(url)


seller = SandboxSeller()
with seller.serve() as url, throwaway_guard() as guard:
    globals()[f"with_{sys.argv[1]}"](guard, url)
print(f"The seller charged ${seller.charged}")
