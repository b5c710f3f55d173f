"""Simulated time, and the runtime that makes every await a scheduling point."""

import heapq
import itertools
from asyncio import CancelledError
from contextlib import suppress

from guard402.model.errors import StoreError

EPOCH = 1_800_000_000.0


class Clock:
    """The chain lives by `true` time. The guard reads `true + skew`."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.true, self.skew = EPOCH, 0.0

    def __call__(self):
        return self.true + self.skew


class Pause:
    def __init__(self, seconds):
        self.seconds = seconds

    def __await__(self):
        yield self.seconds


class Scheduler:
    def __init__(self, clock):
        self._clock, self._queue, self._order = clock, [], itertools.count()

    def start(self, coroutine, delay=0.0):
        heapq.heappush(self._queue, (self._clock.true + delay, next(self._order), coroutine))

    def steps(self, on_tick):
        """Yields after each step. `on_tick` hears of the time before the step runs."""
        try:
            while self._queue:
                self._clock.true, _, coroutine = heapq.heappop(self._queue)
                on_tick(self._clock.true)
                with suppress(StopIteration):
                    self.start(coroutine, coroutine.send(None))
                yield
        finally:
            for _, _, coroutine in self._queue:
                coroutine.close()


class Crashed(Exception):
    """What a caller's next life knows of its last."""


class Process:
    """One call's Runtime and Store, and all that can go wrong with them."""

    def __init__(self, world, on_first_transaction=None):
        self._world, self._leases = world, []
        self._on_first_transaction = on_first_transaction
        self.faults = 0

    async def run(self, coroutine):
        """Step `coroutine`, which may be cancelled or killed wherever it waits."""
        resume, value = coroutine.send, None
        try:
            while True:
                await Pause(resume(value))
                if self._fault("crash"):
                    raise Crashed
                cancel = self._fault("cancel")
                resume = coroutine.throw if cancel else coroutine.send
                value = CancelledError() if cancel else None
        except StopIteration as finished:
            return finished.value
        except Crashed:
            for lease in self._leases:
                lease.release()
            raise
        finally:
            # No clean-up can take effect: every port waits first, and nothing resumes it.
            coroutine.close()

    def _fault(self, name):
        happens = self._world.happens(name)
        self.faults += happens
        return happens

    async def finish(self, work):
        try:
            await self._world.pause()
        except CancelledError:
            # An event loop lets the write finish first. Ctrl-C in a sync caller does not.
            if self._world.random.random() < 0.5:
                with suppress(Exception):
                    work()
            raise
        result = work()
        await self._world.pause()
        return result

    async def call(self, function, *args):
        await self._world.pause("slow call")
        result = function(*args)
        await self._world.pause("slow call")
        return result

    async def resolve(self, value):
        await self._world.pause()
        return value

    async def sleep(self, seconds):
        await Pause(seconds)

    def lease(self):
        self._leases.append(self._world.store.lease())
        return self._leases[-1]

    def write(self, work):
        if self._on_first_transaction:
            self._on_first_transaction()
            self._on_first_transaction = None

        def work_then_commit(ledger):
            result = work(ledger)
            self._fail_on("failed commit")
            return result

        result = self._world.store.write(work_then_commit)
        self._world.oracle.ledger_changed = True
        self._fail_on("unacknowledged commit")
        return result

    def _fail_on(self, name):
        if self._fault(name):
            raise StoreError("store_unavailable", name)
