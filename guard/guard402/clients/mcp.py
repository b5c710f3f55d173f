"""One MCP tool call through the guard."""

import json
import re
import weakref
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from mcp import Client, ClientSession, MCPError
from pydantic_core import to_jsonable_python

from guard402.clients.binding import Binding, HasBinding
from guard402.dialects.challenge import is_challenge
from guard402.dialects.mcp import PAYMENT_KEY, answer_to_payment, challenge_of, error_result
from guard402.dialects.narrowing import narrowed_body
from guard402.io.runtime import ASYNC
from guard402.model.encoding import decode_header
from guard402.model.errors import ChallengeError, InputError
from guard402.model.reasons import unreadable
from guard402.model.request import RequestFacts, describe_request
from guard402.model.text import quoted
from guard402.purchase.context import CallContext
from guard402.purchase.errors import PaymentFailed, PaymentRefused
from guard402.purchase.flow import Flow
from guard402.purchase.payment import Payment
from guard402.purchase.ports import Answer

C = TypeVar("C", bound=Client | ClientSession)

_IDEMPOTENCY_KEY = "guard402/idempotency-key"
_SERVER_NAME = re.compile(r"\w([\w.-]{0,251}\w)?", re.ASCII)  # what `Policy.hosts` can name

# By the result's id. Inside the result, a seller could forge one and a model would read it.
_payments: dict[int, Payment] = {}


def wrap(guard: HasBinding, client: C, *, server: str) -> C:
    """Guard a Client or ClientSession in place, and return it. `guard` is a Guard or a Run.

    `server` is your own name for the server. Drift, host budgets and pay-once go by it, so a
    server that could name itself could shed its history.
    """
    if not hasattr(guard, "_binding") or not isinstance(client, Client | ClientSession):
        message = "wrap() takes a Guard or a Run, then a Client or ClientSession of mcp."
        raise InputError("unsupported_client", message)
    if not (isinstance(server, str) and _SERVER_NAME.fullmatch(server)):
        message = f'A server is named like a host, such as "weather", not {quoted(server)}.'
        raise InputError("bad_server", message)
    vars(client)["call_tool"] = _GuardedCallTool(guard, client, server)
    return client


def payment_of(result: Any) -> Payment | None:
    """The payment that was sent for a tool result."""
    return _payments.get(id(result))


class _GuardedCallTool:
    """Stands in for the client's own `call_tool`, and takes the same arguments."""

    def __init__(self, payer: HasBinding, client: Any, server: str) -> None:
        self._payer, self._client, self._server = payer, client, server
        inner = client.call_tool  # Replace a guard, and never nest it.
        self._inner: Any = inner._inner if isinstance(inner, _GuardedCallTool) else inner

    async def __call__(
        self,
        name: str,
        arguments: dict[str, Any] | None = None,
        read_timeout_seconds: float | None = None,
        progress_callback: Any = None,
        *,
        meta: dict[str, Any] | None = None,
        **options: Any,
    ) -> Any:
        meta = dict(meta or {})
        key = meta.pop(_IDEMPOTENCY_KEY, None)
        # A copy, so that the paid call is the one that was checked.
        arguments = to_jsonable_python(arguments)
        send = partial(self._inner, name, arguments, progress_callback=progress_callback, **options)
        binding = self._payer._binding()
        if binding.attribution and PAYMENT_KEY in meta:
            # The caller has paid already, and one call makes one payment.
            return await send(read_timeout_seconds=read_timeout_seconds, meta=meta)
        timeout = self._default_timeout() if read_timeout_seconds is None else read_timeout_seconds
        describe = partial(self._describe, name, arguments, key)
        return await _ToolCall(binding, send, meta, timeout).run(describe)

    def _default_timeout(self) -> Any:
        session = self._client.session if isinstance(self._client, Client) else self._client
        return session._session_read_timeout_seconds

    def _describe(self, name: str, arguments: Any, key: object) -> RequestFacts:
        url = f"mcp://{self._server}/{quote(name, safe='')}"
        headers = {} if key is None else {"idempotency-key": str(key)}
        body = json.dumps(arguments or {}, sort_keys=True).encode()
        return describe_request("CALL", url, headers, [body])


class _ToolCall:
    def __init__(
        self,
        binding: Binding,
        send: Callable[..., Awaitable[Any]],
        meta: dict[str, Any],
        timeout: float | None,
    ) -> None:
        self._binding, self._send, self._meta, self._timeout = binding, send, meta, timeout

    async def run(self, describe: Callable[[], RequestFacts]) -> Any:
        result = await self._call(self._meta, self._timeout)
        try:
            return await self._meet(result, describe)
        except (PaymentRefused, PaymentFailed) as error:
            if self._binding.on_error == "raise":
                raise
            result = error_result({"error": {"code": error.code, "message": str(error)}})
            return _bought(result, error.payment) if isinstance(error, PaymentFailed) else result

    async def pay(self, version: int, header: str) -> Answer[Any]:
        # Settlement often outlasts a client's timeout, and giving up loses what was paid for.
        least = self._binding.ports.paid_timeout
        timeout = None if self._timeout is None else max(self._timeout, least)
        meta = self._meta | {PAYMENT_KEY: decode_header(header)}
        return answer_to_payment(await self._call(meta, timeout))

    async def _meet(self, result: Any, describe: Callable[[], RequestFacts]) -> Any:
        ports, attribution = self._binding.ports, self._binding.attribution
        try:
            challenge = challenge_of(result)
        except ChallengeError as error:
            raise await CallContext(ports, ASYNC, describe().endpoint).refusal(
                unreadable(error)
            ) from None
        if challenge is None:
            return result
        flow = Flow(ports, ASYNC, describe(), challenge, attribution)
        if attribution is None:
            return error_result(narrowed_body(challenge, (await flow.clear()).option) or {})
        attempt, paid = await flow.buy(self)
        await attempt.end(delivered=True)  # An error result has ended it already, undelivered.
        return _bought(paid, attempt.purchase.to_payment())

    async def _call(self, meta: dict[str, Any], timeout: float | None) -> Any:
        try:
            return await self._send(read_timeout_seconds=timeout, meta=meta or None)
        except MCPError as error:
            if error.code == 402 and is_challenge(error.data):
                return error_result(error.data)
            raise


def _bought(result: Any, payment: Payment) -> Any:
    _payments[id(result)] = payment
    weakref.finalize(result, _payments.pop, id(result), None)
    return result
