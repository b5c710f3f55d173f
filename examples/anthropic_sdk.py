"""Pay for each call of the Anthropic SDK, async. A refusal arrives as the SDK's own error."""

import asyncio

import anthropic
import httpx
import httpx2

from guard402.testing import SandboxSeller, throwaway_guard

ANSWER = {"role": "assistant", "content": [{"type": "text", "text": "High tide is at noon."}]}
seller = SandboxSeller(content=lambda request: httpx.Response(200, json=ANSWER))
seller.reprice("0.50", after=1)


async def main(url, guard):
    http = guard.wrap(httpx2.AsyncClient())
    question = [{"role": "user", "content": "When is high tide?"}]
    async with anthropic.AsyncAnthropic(base_url=url, api_key="unused", http_client=http) as client:
        try:
            for _ in range(2):
                reply = await client.messages.create(
                    model="tides", max_tokens=99, messages=question
                )
                print(reply.content[0].text)
        except anthropic.APIStatusError as error:
            print(error.body["error"]["message"])


with seller.serve() as url, throwaway_guard(on_error="respond") as guard:
    asyncio.run(main(url, guard))
