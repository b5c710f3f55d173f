"""What `wrap` and `check` do with the objects of requests.

The guard goes between a session and whichever adapter it picks. So adapters can be mounted at any
time, and hooks, auth and redirects see only the caller's request.
"""

from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from requests import PreparedRequest, Response

from guard402.clients.binding import HasBinding
from guard402.clients.exchange import guarded_call
from guard402.clients.http.facts import describe
from guard402.clients.http.session_adapter import Call
from guard402.clients.http.sessions import GuardedSession, StandIn
from guard402.clients.requests import bodies
from guard402.clients.requests.adapter import RequestsAdapter
from guard402.dialects.dialect import Reply
from guard402.io.runtime import run_sync
from guard402.model import limits
from guard402.model.request import RequestFacts

# The call that is being sent, and its hooks. requests gives each hop that very dict.
_sending: ContextVar[tuple[Call, object] | None] = ContextVar("guard402.requests", default=None)
# For a redirect that is followed by hand: the call that each `response.next` belongs to.
_next_hops: WeakKeyDictionary[PreparedRequest, Call] = WeakKeyDictionary()


def install(guard: HasBinding, session: Any, library: str) -> None:
    _Session.install(guard, session)


def examine(response: Response, library: str) -> tuple[RequestFacts, Reply]:
    """A 402 that is still streaming is read here, within the limits, and can be read again."""
    request = describe(response.request, [bodies.in_memory(response.request.body) or b""])
    if response.status_code != 402:
        return request, Reply(response.status_code, response.headers)
    body = run_sync(bodies.read_ahead(response, limits.CHALLENGE_BODY_BYTES, None))
    bodies.put_back(response, body)
    return request, Reply(402, response.headers, body)


class _Session(GuardedSession):
    takes_over = ("send", "get_adapter")

    def send(self, request: PreparedRequest, **options: Any) -> Any:
        send, sending = self._original("send"), _sending.get()
        if sending and sending[1] is request.hooks:
            return send(request, **options)
        call = _next_hops.get(request) or Call()
        token = _sending.set((call, request.hooks))
        try:
            response = send(request, **options)
            run_sync(call.note_returned(response))
        except BaseException as error:
            run_sync(call.note_raised(error))
            raise
        finally:
            _sending.reset(token)
        if call.notes and response.next:
            _next_hops[response.next] = call
        else:
            call.notes.clear()
        return response

    def get_adapter(self, url: str) -> Any:
        adapter, sending = self._original("get_adapter")(url), _sending.get()
        return _Adapter(adapter, _guard=self.guard, _call=sending[0]) if sending else adapter


class _Adapter(StandIn):
    def send(self, request: PreparedRequest, **options: Any) -> Response:
        adapter = RequestsAdapter(self._real, request, options, self._call, self._guard._own_agent)
        response = run_sync(guarded_call(self._guard, adapter))
        # Digest auth, and hooks like it, send again through this.
        vars(response)["connection"] = self
        return response
