"""The real OpenAI and Anthropic packages, which retry by themselves with no idempotency key."""

import asyncio
import json
import threading
from importlib import import_module

import httpx
import httpx2
import pytest

from guard402.testing import SandboxSeller

WORDS = ["Hello", " there"]
ASK = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


class OpenAI:
    package, client_name = "openai", "OpenAI"
    whole = {"choices": [{"message": {"content": "".join(WORDS)}}]}  # noqa: RUF012
    last_event = "data: [DONE]\n\n"

    def event(self, word):
        return f"data: {json.dumps({'choices': [{'delta': {'content': word}}]})}\n\n"

    def create(self, client, **options):
        return client.chat.completions.create(**ASK, **options)

    def text(self, answer):
        return answer.choices[0].message.content

    def word(self, chunk):
        return chunk.choices[0].delta.content


class Anthropic:
    package, client_name = "anthropic", "Anthropic"
    whole = {"content": [{"type": "text", "text": "".join(WORDS)}]}  # noqa: RUF012
    last_event = 'event: message_stop\ndata: {"type": "message_stop"}\n\n'

    def event(self, word):
        data = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": word}}
        return f"event: content_block_delta\ndata: {json.dumps(data)}\n\n"

    def create(self, client, **options):
        return client.messages.create(**ASK, **options)

    def text(self, answer):
        return answer.content[0].text

    def word(self, chunk):
        return chunk.delta.text if chunk.type == "content_block_delta" else ""


class Model:
    """A paid model, and one blocking face on an SDK's sync or async client for it."""

    def __init__(self, api, is_async, runner):
        self.api, self.sdk = api, import_module(api.package)
        self.seller = SandboxSeller(content=self._answer)
        self.url, self.sent, self.streamed = None, [], []
        self._is_async, self._runner = is_async, runner
        self._word_read = threading.Event()

    def connect(self, guard, **options):
        prefix = "Async" if self._is_async else ""
        http = guard.wrap(getattr(httpx2, f"{prefix}Client")(verify=False, timeout=30))
        self.sent = sent = []

        async def note(request):
            sent.append(request)

        http.event_hooks["request"] = [note if self._is_async else sent.append]
        make = getattr(self.sdk, prefix + self.api.client_name)
        self.client = make(base_url=self.url, api_key="unused", http_client=http, **options)
        self.client._calculate_retry_timeout = lambda *_, **__: 0

    def ask(self):
        return self.api.text(self.wait(self.api.create(self.client)))

    def stream(self):
        self._word_read.clear()
        chunks = self.wait(self.api.create(self.client, stream=True))

        async def read():
            return [self._read(chunk) async for chunk in chunks]

        return "".join(self.wait(read()) if self._is_async else map(self._read, chunks))

    def wait(self, result):
        return self._runner.run(result) if self._is_async else result

    def _read(self, chunk):
        self._word_read.set()
        return self.api.word(chunk)

    def _answer(self, request):
        if not json.loads(request.content).get("stream"):
            return httpx.Response(200, json=self.api.whole)
        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, content=self._events())

    def _events(self):
        yield self.api.event(WORDS[0]).encode()
        self.streamed.append(self._word_read.wait(10))  # True if it arrived before we go on
        yield (self.api.event(WORDS[1]) + self.api.last_event).encode()


@pytest.fixture(params=["openai", "openai-async", "anthropic", "anthropic-async"])
def model(request):
    api = OpenAI() if request.param.startswith("openai") else Anthropic()
    with asyncio.Runner() as runner:
        model = Model(api, request.param.endswith("async"), runner)
        with model.seller.serve() as model.url:
            yield model
            model.wait(model.client.close())


@pytest.fixture
def guard(make_guard):
    return make_guard(on_error="respond")


@pytest.mark.parametrize("status", [502, None])
def test_three_lost_answers_end_in_content_and_one_charge(model, guard, status):
    model.seller.lose_answers(3, status=status)
    model.connect(guard, max_retries=3)
    assert model.ask() == "Hello there"
    assert (model.seller.payments_received, len(model.seller.charges)) == (4, 1)
    assert [payment.delivered for payment in guard.payments()] == [True]


def test_the_callers_own_retry_joins_the_sdks(model, guard):
    model.seller.lose_answers(3, status=502)
    model.connect(guard)
    with pytest.raises(model.sdk.InternalServerError):
        model.ask()
    assert model.ask() == "Hello there"
    assert len(model.seller.charges) == 1


def test_the_same_stream_twice_is_served_as_it_comes_and_charged_twice(model, guard):
    model.connect(guard)
    assert [model.stream(), model.stream()] == ["Hello there"] * 2
    assert model.streamed == [True, True]
    assert len(model.seller.charges) == 2
    assert [payment.delivered for payment in guard.payments()] == [True, True]


def test_a_refusal_reaches_the_caller_once(model, guard):
    model.seller.reprice("5")
    model.connect(guard)
    with pytest.raises(model.sdk.APIStatusError, match=r"Refused to pay .* \(price-cap\)") as error:
        model.ask()
    assert (error.value.status_code, len(model.sent), model.seller.payments_received) == (402, 1, 0)


def test_a_seller_that_will_not_replay_is_paid_once(model, guard):
    model.seller._replays = False
    model.seller.lose_answers(status=502)
    model.connect(guard)
    with pytest.raises(model.sdk.APIStatusError, match="paid_not_delivered"):
        model.ask()
    assert (len(model.sent), len(model.seller.charges)) == (2, 1)
