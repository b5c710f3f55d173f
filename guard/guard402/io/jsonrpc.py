"""A blocking JSON-RPC client for one untrusted node, of any kind of chain."""

import time
from collections.abc import Sequence
from typing import Any

from guard402.io.http import PostError, SecretUrl
from guard402.model import limits
from guard402.model.encoding import load_json, object_at
from guard402.model.errors import GuardError

# A node that timed out is skipped for this long, so that later calls do not each wait for it.
RPC_REST_SECONDS = 15.0
_RATE_LIMIT_PAUSES = (0.5, 1.5)

RpcCall = tuple[str, Sequence[Any]]


class RpcError(GuardError):
    """A node gave no usable answer.

    The message never quotes the node or httpx, since either may repeat the key in the URL.
    """

    def __init__(self, message: str) -> None:
        super().__init__("chain_unavailable", message)


class RpcRefusal(RpcError):
    """The node is up but refused this call. A smaller call may succeed."""


class Node:
    """One RPC node. Threads may share it, and so may a forked child."""

    def __init__(self, name: str, url: str) -> None:
        self.name = name
        self._url = SecretUrl(url)
        self._resting_until = 0.0

    def __repr__(self) -> str:
        return f"<Node {self.name}>"

    def post(self, document: Any, seconds: float) -> tuple[int, bytes]:
        """Returns the response's status and body. Raises only RpcError."""
        if time.monotonic() < self._resting_until:
            raise RpcError("it timed out a moment ago")
        try:
            return self._url.post(document, seconds)
        except PostError as error:
            if error.timed_out and seconds >= limits.RPC_CALL_SECONDS:
                self._resting_until = time.monotonic() + RPC_REST_SECONDS
            raise RpcError(str(error)) from None

    def close(self) -> None:
        self._url.close()


class Rpc:
    """A series of calls to one node that share a deadline. Raises only RpcError."""

    def __init__(self, node: Node, deadline: float) -> None:
        self.name = node.name
        self._node = node
        self._deadline = deadline

    def call(self, method: str, *params: Any) -> Any:
        return _result(method, self._send(_request(0, (method, params))))

    def batch(self, calls: Sequence[RpcCall]) -> list[Any]:
        """Returns the results in order. If the node refuses the batch, sends the calls singly."""
        try:
            answers = self._send([_request(number, call) for number, call in enumerate(calls)])
            listed = answers if isinstance(answers, list) else []
            by_id = {str(object_at(answer).get("id")): answer for answer in listed}
            return [_result(call[0], by_id.get(str(n))) for n, call in enumerate(calls)]
        except RpcRefusal:
            return [self.call(method, *params) for method, params in calls]

    def _send(self, document: Any) -> Any:
        status, content = self._node.post(document, self._seconds_left())
        for pause in _RATE_LIMIT_PAUSES:
            if status == 429:
                time.sleep(pause)
                status, content = self._node.post(document, self._seconds_left())
        if status != 200:
            # Providers refuse a wide log query or a batch with all kinds of status.
            raise (RpcError if status == 429 else RpcRefusal)(f"it answered HTTP {status}")
        try:
            return load_json(content)
        except ValueError:
            raise RpcError("its answer is not JSON") from None

    def _seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise RpcError("it timed out")
        return min(left, limits.RPC_CALL_SECONDS)


def _request(number: int, call: RpcCall) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": number, "method": call[0], "params": list(call[1])}


def _result(method: str, answer: Any) -> Any:
    fields = object_at(answer)
    if "result" in fields and fields.get("error") is None:
        return fields["result"]
    code = object_at(fields, "error").get("code")
    known = isinstance(code, int) and abs(code) < 100_000
    raise RpcRefusal(f"it refused {method}" + (f" (error {code})" if known else ""))
