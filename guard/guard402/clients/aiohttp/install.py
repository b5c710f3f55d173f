"""What `wrap` and `check` do with the objects of aiohttp.

The guard is the last middleware of each call. So the session's middlewares, or those given for one
request, see only the caller's request.
"""

from functools import partial
from typing import Any

from aiohttp import ClientError, ClientHandlerType, ClientRequest, ClientResponse

from guard402.clients.aiohttp.adapter import AiohttpAdapter, AiohttpCall
from guard402.clients.aiohttp.deadline import Deadline
from guard402.clients.binding import HasBinding
from guard402.clients.exchange import guarded_call
from guard402.clients.http.facts import describe
from guard402.clients.http.sessions import GuardedSession
from guard402.dialects.challenge import challenge_header
from guard402.dialects.dialect import Reply
from guard402.io.body import Body
from guard402.model import limits
from guard402.model.errors import InputError
from guard402.model.request import RequestFacts

# aiohttp takes 8 KiB a header by default. This lets a challenge that is too large reach our limit.
_HEADER_BYTES = 2 * limits.CHALLENGE_HEADER_BYTES


def install(guard: HasBinding, session: Any, library: str) -> None:
    _Session.install(guard, session)


def examine(response: ClientResponse, library: str) -> tuple[RequestFacts, Reply]:
    """Nothing can be awaited here, and a response does not keep its request's body."""
    content = response._body
    if response.status == 402 and content is None and not challenge_header(response.headers, b""):
        raise InputError(
            "unread_response",
            "This 402 has no challenge in its headers, and its body has not been read.",
            "Call `await response.read()` before check().",
        )
    body = Body.from_memory(content or b"", limits.CHALLENGE_BODY_BYTES)
    return describe(response.request_info, []), Reply(response.status, response.headers, body)


class _Session(GuardedSession):
    takes_over = ("_request",)

    async def _request(self, *arguments: Any, **options: Any) -> Any:
        session, theirs = self._session, options.get("middlewares")
        deadline = Deadline(options.get("timeout", session.timeout), session.timeout)
        inflates = options.get("auto_decompress")
        call = AiohttpCall(deadline, session.auto_decompress if inflates is None else inflates)
        theirs = session._middlewares if theirs is None else theirs
        options["middlewares"] = (call.start, *(theirs or ()), partial(self._pay, call))
        options["timeout"] = deadline.for_aiohttp
        if options.get("max_field_size") is None:
            options["max_field_size"] = max(session._max_field_size, _HEADER_BYTES)
        response = None
        try:
            response = await self._original("_request")(*arguments, **options)
            deadline.stop_with(response)
            await call.note_returned(response)
        except BaseException as error:
            deadline.stop()
            if response is not None:
                response.close()
            await call.note_raised(error)
            raise
        finally:
            for upload in call.uploads:
                upload.let_go()
        return response

    async def _pay(
        self, call: AiohttpCall, request: ClientRequest, handler: ClientHandlerType
    ) -> ClientResponse:
        adapter = AiohttpAdapter(handler, request, call, self.guard._own_agent)
        try:
            return await guarded_call(self.guard, adapter)
        except ClientError as error:
            call.note_lost(error)
            raise
