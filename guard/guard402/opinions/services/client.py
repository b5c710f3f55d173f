"""What the four clients share: the description of a call, and their sync and async methods."""

import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, Protocol, TypeVar

from guard402.io.runtime import ASYNC, SYNC, HttpRuntime, run_sync
from guard402.model.errors import InputError
from guard402.model.request import describe_request
from guard402.opinions.services.answers import ServiceAnswer, accepted
from guard402.opinions.settings import SecondOpinions, ServiceSettings

C = TypeVar("C")
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class MaxFee:
    """The most that a call may cost. If `pay_to` is None, the first payee seen is pinned."""

    micros: int
    network: str | None = None  # None where it is unpublished
    pay_to: str | None = None
    period: int = 0  # in seconds, if the service caps paid calls in each such period of UTC time


@dataclass(frozen=True, slots=True)
class ServiceCall:
    service: str
    url: str = field(repr=False)
    body: bytes | None = field(default=None, repr=False)  # JSON. A call with a body is a POST.
    max_fee: MaxFee | None = None  # If this is None, a 402 is never paid.
    interval: float = 0  # the least time between two such calls, in seconds
    quota: str = ""  # tells apart two rate limits that share a path
    # For a 429 that only says that free calls have run out, the terms on which to pay instead.
    terms_after_429: Callable[[dict[str, Any]], dict[str, Any] | None] | None = None

    @property
    def method(self) -> str:
        return "GET" if self.body is None else "POST"


class Sender(Protocol):
    @property
    def settings(self) -> SecondOpinions: ...

    @property
    def wallet(self) -> str | None:
        """The address of a wallet that pays the fees, if there is one."""

    async def send(self, call: ServiceCall, runtime: HttpRuntime) -> ServiceAnswer:
        """Sends the call, pays at most one fee, and returns the answer whatever its status.

        Raises ServiceError if no answer came.
        """


class FeePayer(Protocol):
    """Whoever pays a service's fees: a Guard, or the sender of a purchase that wants an opinion."""

    def _fee_sender(self) -> Sender:
        """It is asked anew for each call, since the caller's current task may have changed."""


class ServiceClient:
    NAME: ClassVar[str]

    def __init__(
        self, guard: FeePayer, setting: str, url: str | None, published: str | None = None
    ) -> None:
        own: ServiceSettings = getattr(guard._fee_sender().settings, setting)
        chosen = ServiceSettings(url=url).url or own.url or published
        if chosen is None:
            message = "This service's host is unpublished, and no URL is set for it."
            fix = f"Set url under [opinions.{setting}] in the config."
            raise InputError("bad_setting", message, fix)
        self._guard, self._url, self._pay_to = guard, chosen.rstrip("/"), own.pay_to

    async def _send(self, runtime: HttpRuntime, path: str, **call: Any) -> ServiceAnswer:
        sender = self._guard._fee_sender()
        return await sender.send(ServiceCall(self.NAME, self._url + path, **call), runtime)

    async def _ask(self, runtime: HttpRuntime, path: str, **call: Any) -> ServiceAnswer:
        return accepted(await self._send(runtime, path, **call))

    @property
    def _is_local(self) -> bool:
        """Whether the service runs on this machine, and so may be told of private hosts."""
        return describe_request("GET", self._url).is_loopback


def sync_and_async(
    method: Callable[Concatenate[C, HttpRuntime, P], Coroutine[Any, Any, T]],
) -> tuple[Callable[Concatenate[C, P], T], Callable[Concatenate[C, P], Coroutine[Any, Any, T]]]:
    """Makes a blocking and an async method from one that takes a runtime. Both keep its docs."""

    @wraps(method)
    def blocking(self: C, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_sync(method(self, SYNC, *args, **kwargs))

    @wraps(method)
    async def awaitable(self: C, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await method(self, ASYNC, *args, **kwargs)

    return blocking, awaitable


def typed(kind: type[T], answer: ServiceAnswer) -> T:
    make: Callable[..., T] = kind
    return make(answer.service, answer.status, answer.raw, answer.content, answer.fee)


def without_query(url: str) -> str:
    """Returns the URL without its query, login or fragment."""
    return re.sub(r"(?<=://)[^/]*@", "", re.split(r"[?#]", url)[0], count=1)
