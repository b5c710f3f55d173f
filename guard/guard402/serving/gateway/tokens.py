"""Looks a token up for each request, and again and again for each open tunnel."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
from anyio.lowlevel import checkpoint

from guard402.facade.guard import Guard
from guard402.facade.reloading import LiveGuard
from guard402.model import limits
from guard402.model.errors import StoreError
from guard402.serving.gateway.admission import Admission, Admitted, Call, no_entry
from guard402.serving.gateway.incoming import Incoming, log
from guard402.serving.gateway.refusal import Refusal

_THREADS = 2  # of its own, so that free traffic never queues behind a payment or a signer


class Tokens:
    def __init__(self, guards: LiveGuard, admission: Admission) -> None:
        self._guards, self._admission = guards, admission
        self._threads = ThreadPoolExecutor(_THREADS, "guard402-tokens")
        self._turnstile = anyio.Lock()
        self._tunnels: dict[anyio.CancelScope, str] = {}

    @asynccontextmanager
    async def admit(
        self, incoming: Incoming, token: str | None, *, as_proxy: bool
    ) -> AsyncIterator[Call]:
        """The call's guard stays open until the block ends. Raises Refusal."""
        if not token:
            raise no_entry(None, as_proxy=as_proxy)
        # One request starts in each turn of the event loop. A burst that started together would
        # make every turn so long that its deadlines passed, and sellers would get the blame.
        async with self._turnstile:
            await checkpoint()
        while True:
            try:
                guard, admitted = await self._look_up(token)
            except StoreError as error:
                log.warning("The gateway cannot check tokens: %s", error.message)
                message = "The gateway cannot reach its store, so it cannot check the token."
                raise Refusal(503, error.code, message, "Try again later.") from None
            if admitted is None:
                raise no_entry(token, as_proxy=as_proxy)
            with self._guards.use() as newest:
                if newest is guard:  # Otherwise the config changed during the look-up.
                    yield Call.labelled(incoming, token, guard, admitted)
                    return

    @contextmanager
    def while_admitted(self, token: str) -> Iterator[None]:
        """For bytes in which we see no requests. The block is cancelled if the token is revoked."""
        with anyio.CancelScope() as scope:
            self._tunnels[scope] = token
            try:
                yield
            finally:
                del self._tunnels[scope]

    async def close_revoked(self) -> None:
        with suppress(StoreError):
            tokens = set(self._tunnels.values())
            revoked = {token for token in tokens if (await self._look_up(token))[1] is None}
            for scope, token in self._tunnels.items():
                if token in revoked:
                    scope.cancel()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _look_up(self, token: str) -> tuple[Guard, Admitted | None]:
        def look_up() -> tuple[Guard, Admitted | None]:
            self._guards.refresh()
            with self._guards.use() as guard:
                return guard, self._admission(guard, token)

        with anyio.move_on_after(limits.STORE_WAIT_SECONDS):
            return await asyncio.wrap_future(self._threads.submit(look_up))
        raise StoreError("store_unavailable", "the store did not answer in time")
