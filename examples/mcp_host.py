"""Run `guard402 mcp` as an MCP host does. The key and the budget stay in that process."""

import asyncio
import json
import secrets
import sys
from tempfile import TemporaryDirectory

from mcp import Client, StdioServerParameters

from guard402.testing import SandboxSeller


async def main(url, home):
    # --allow-private is here only because the sandbox seller is on this machine.
    flags = ["--run", "chat-1", "--budget", "0.01", "--allow-private"]
    guard402 = StdioServerParameters(
        command=sys.executable,
        args=["-m", "guard402_cli", "mcp", *flags],
        env={"GUARD402_HOME": home, "GUARD402_EVM_KEY": secrets.token_hex(32)},
    )
    async with Client(guard402) as client:
        for _ in range(2):
            result = await client.call_tool("fetch", {"url": f"{url}/search"})
            answer = json.loads(result.content[0].text)
            print(answer["error"]["message"] if result.is_error else answer["body"])


with SandboxSeller().serve() as url, TemporaryDirectory() as home:
    asyncio.run(main(url, home))
