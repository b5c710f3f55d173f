"""What goes wrong between a buyer and a seller, scripted for each paid request."""

import asyncio
import threading
from collections import deque
from enum import Enum, auto

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse


class Fault(Enum):
    NONE = auto()
    LOSE_REQUEST = auto()  # the connection drops, and nothing settles
    LOSE_ANSWER = auto()  # the connection drops after settlement
    BAD_GATEWAY_BEFORE = auto()  # 502, and nothing settles
    BAD_GATEWAY_AFTER = auto()  # 502 with no receipt, after settlement
    BREAK_BODY = auto()  # the receipt and half of the body, then the connection drops


class Stall:
    """Waits for `release()`, "before" or "after" settlement or "midway" through the body."""

    def __init__(self, at="after"):
        assert at in ("before", "after", "midway")
        self.at = at
        self.reached = threading.Event()
        self._released = threading.Event()

    def release(self):
        self._released.set()

    async def hold(self):
        self.reached.set()
        while not self._released.is_set():
            await asyncio.sleep(0.01)


class FaultLayer:
    """ASGI middleware. It must be outermost, to reach uvicorn's connection."""

    def __init__(self, app):
        self._app = app
        self._script = deque()
        self._stalls = []
        self.requests = []
        self.payment_headers = []

    def script(self, *faults):
        self._script.extend(faults)
        self._stalls += [fault for fault in faults if isinstance(fault, Stall)]

    def release_all(self):
        for stall in self._stalls:
            stall.release()

    async def __call__(self, scope, receive, send):
        fault = self._record(scope)
        await stall_if(fault, "before")
        if fault in (Fault.LOSE_REQUEST, Fault.BAD_GATEWAY_BEFORE):
            while (await receive()).get("more_body"):
                pass  # an unread upload would turn the fault into a write error
        else:
            start, body = await self._answer(scope, receive)
        await stall_if(fault, "after")
        if fault in (Fault.LOSE_REQUEST, Fault.LOSE_ANSWER):
            await drop_connection(send)
        elif fault in (Fault.BAD_GATEWAY_BEFORE, Fault.BAD_GATEWAY_AFTER):
            await PlainTextResponse("Bad Gateway", 502)(scope, receive, send)
        else:
            await send_in_halves(start, body, fault, send)

    def _record(self, scope):
        headers = Headers(scope=scope)
        self.requests.append((scope["method"], scope["path"], headers))
        payment = headers.get("payment-signature") or headers.get("x-payment")
        if payment is None:
            return Fault.NONE
        self.payment_headers.append(payment)
        return self._script.popleft() if self._script else Fault.NONE

    async def _answer(self, scope, receive):
        messages = []

        async def keep(message):
            messages.append(message)

        await self._app(scope, receive, keep)
        start, *parts = messages
        return start, b"".join(part.get("body", b"") for part in parts)


async def stall_if(fault, point):
    if isinstance(fault, Stall) and fault.at == point:
        await fault.hold()


async def drop_connection(send):
    # ASGI has no message for this; uvicorn's `send` is a method of the connection's handler.
    send.__self__.transport.close()
    await asyncio.sleep(0.01)  # lets uvicorn see the close, or it would log an unfinished answer


async def send_in_halves(start, body, fault, send):
    if Headers(raw=start["headers"]).get("content-type", "").startswith("text/event-stream"):
        # The official middleware buffers a stream and gives it a length. Send it chunked.
        start["headers"] = [pair for pair in start["headers"] if pair[0] != b"content-length"]
    middle = len(body) // 2
    await send(start)
    await send({"type": "http.response.body", "body": body[:middle], "more_body": True})
    await stall_if(fault, "midway")
    if fault is Fault.BREAK_BODY:
        await drop_connection(send)
    else:
        await send({"type": "http.response.body", "body": body[middle:]})
