"""Pay for each call of the OpenAI SDK. Its own retries are charged once."""

import httpx
import httpx2
import openai

from guard402.testing import SandboxSeller, throwaway_guard

ANSWER = {"choices": [{"message": {"role": "assistant", "content": "High tide is at noon."}}]}
seller = SandboxSeller(content=lambda request: httpx.Response(200, json=ANSWER))
seller.lose_answers(status=502)

with seller.serve() as url, throwaway_guard(on_error="respond") as guard:
    client = openai.OpenAI(base_url=url, api_key="unused", http_client=guard.wrap(httpx2.Client()))
    completion = client.chat.completions.create(
        model="tides", messages=[{"role": "user", "content": "When is high tide?"}]
    )
    print(completion.choices[0].message.content)
    print(f"{seller.payments_received} attempts cost ${seller.charged}")
