"""Simulated time and processes, with a runtime that makes every await a scheduling point.

Only this module implements the Store and Runtime interfaces.
"""

import heapq
import itertools
import math
from asyncio import CancelledError
from contextlib import suppress

from guard402.model.errors import StoreError
from guard402.purchase.ports import OpenAttempts
from guard402.store.ledger import SqlStore

EPOCH = 1_800_000_000.0
# The flow's polls are stretched, so that a few of them outlast a cancelled call's clean-up.
_SLEEP_STRETCH = 40
_MOST_STEPS = 20_000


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
    """`on_tick` hears of the time before each step, and `after_step` may raise."""

    def __init__(self, clock, on_tick, after_step):
        self._clock, self._on_tick, self._after_step = clock, on_tick, after_step
        self._queue, self._order = [], itertools.count()
        self._failure = None

    def start(self, coroutine, delay=0.0):
        order = next(self._order)
        heapq.heappush(self._queue, (self._clock.true + delay, order, coroutine))
        assert order < _MOST_STEPS, "the flow never ends"

    def run(self):
        self._run_until(math.inf)
        for _, _, coroutine in self._queue:
            coroutine.close()
        if self._failure:
            raise self._failure

    def run_others(self, seconds):
        """Runs steps in the middle of the present one, which blocks for that long."""
        end = self._clock.true + seconds
        self._run_until(end)
        self._tick(max(end, self._clock.true))

    def _run_until(self, end):
        while self._queue and self._queue[0][0] <= end and not self._failure:
            at, _, coroutine = heapq.heappop(self._queue)
            self._tick(at)
            try:
                with suppress(StopIteration):
                    self.start(coroutine, coroutine.send(None))
                self._after_step()
            except BaseException as failure:
                # Raised into a step that is blocked, it could be handled by the flow.
                self._failure = self._failure or failure

    def _tick(self, now):
        self._clock.true = now
        self._on_tick(now)


class Crashed(Exception):
    """What a caller's next life knows of its last."""


class _HeldAttempts(OpenAttempts):
    """Keeps every attempt alive, so that no seed depends on the garbage collector."""

    def __init__(self):
        super().__init__()
        self._held = []

    def __setitem__(self, key, attempt):
        self._held.append(attempt)
        super().__setitem__(key, attempt)


class Process:
    """Outlives its calls. Its tasks, leases, open attempts and background work die with it."""

    def __init__(self, world):
        self.world, self.attempts = world, _HeldAttempts()
        self.tasks, self.leases = [], []
        self.is_alive = True
        self.store_is_back_at = 0.0
        self._stalled_until = None
        world.processes.append(self)

    def stall(self, seconds):
        """Stops all of this process, as SIGSTOP would, while the others run."""
        self._stalled_until = self.world.clock.true + seconds
        self.world.scheduler.run_others(seconds)
        self._stalled_until = None

    async def wait(self, seconds=None):
        """Waits that long, and then for the end of any stall."""
        if seconds is not None:
            await Pause(seconds)
        while self._stalled_until:
            await Pause(max(self._stalled_until - self.world.clock.true, 0) + 0.1)

    def kill(self):
        self.is_alive = False
        for task in self.tasks:
            task.kill()
        for lease in self.leases:
            lease.release()


class _RacedDatabase:
    """The real database, but other processes may run between one task's draft and its commit."""

    def __init__(self, task, on_commit):
        self._task, self._on_commit, self._world = task, on_commit, task.process.world

    def __getattr__(self, name):
        return getattr(self._world.store.database, name)

    def commit(self, transaction, patience):
        world, task = self._world, self._task
        if world.happens("stalled commit"):
            world.maybe_call_the_operator()
            task.process.stall(world.random.random() * world.random.choice((1, 3, 10)))
        task.fail_if(world.happens("failed commit"))
        if not world.store.database.commit(transaction, patience):
            world.note("stale commit")
            return False
        task.first_commit_at = task.first_commit_at or world.clock.true
        world.oracle.ledger_changed = True
        if self._on_commit:
            self._on_commit()
        task.fail_if(world.happens("unacknowledged commit"))
        return True


class Task:
    """One call's Runtime, Caller and Store, and all that can go wrong with them."""

    location = "simulated"

    def __init__(self, process, on_first_draft=None):
        self.process, self._world = process, process.world
        self._on_first_draft = on_first_draft
        self.on_commit = None  # called if the next write is committed, at that moment
        self._coroutine = None
        self.cancelled_at = self.first_commit_at = None
        self.jobs = 0  # in the background, and not done yet
        self.is_disturbed = False  # True once its outcome may be written late, or never
        self.was_cut_short = False  # True if it was killed with work left to do
        process.tasks.append(self)

    @property
    def is_running(self):
        return self._coroutine is not None

    async def run(self, coroutine):
        """Steps `coroutine`, which may be cancelled or killed wherever it waits."""
        self._coroutine = coroutine
        return await self._step(None)

    async def _step(self, error):
        await self.process.wait()
        while self.process.is_alive:
            try:
                seconds = self._coroutine.throw(error) if error else self._coroutine.send(None)
            except BaseException as end:
                self._coroutine = None
                if isinstance(end, StopIteration):
                    return end.value
                raise
            await self.process.wait(seconds)
            error = self._interruption() if self.process.is_alive else None
        raise Crashed

    def _interruption(self):
        world = self._world
        if world.happens("crash"):
            self.process.kill()
        elif world.happens("cancel"):
            was_cancelled = self.is_cancelled()
            self.cancel()
            if was_cancelled or not world.happens("retry at once"):
                return CancelledError()
            # The caller goes on, and the task hears of its cancellation only later.
            world.scheduler.start(self._unwind(), world.random.random())
            raise CancelledError("at once")
        return None

    async def _unwind(self):
        with suppress(CancelledError, Crashed):
            await self._step(CancelledError())

    def cancel(self):
        self.cancelled_at, self.is_disturbed = self.cancelled_at or self._world.clock.true, True

    def kill(self):
        if self.is_running or self.jobs:
            self.is_disturbed = self.was_cut_short = True
        if self.is_running:
            # No clean-up can take effect: every port waits first, and nothing resumes it.
            coroutine, self._coroutine = self._coroutine, None
            coroutine.close()

    # As the Runtime

    async def use_store(self, store, work, **options):
        if self.is_cancelled():
            self.on_commit = None  # The write that it was meant for will never come.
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
        await Pause(seconds * _SLEEP_STRETCH)

    def caller(self):
        return self

    # As the Caller

    def is_cancelled(self):
        return self.cancelled_at is not None

    def in_background(self, work, then=None, delay=0):
        if self.process.is_alive:
            self.jobs, self.is_disturbed = self.jobs + 1, True
            self._world.scheduler.start(self._keep_trying(work, then), delay)

    async def _keep_trying(self, work, then):
        world, process = self._world, self.process
        while True:
            await process.wait(world.pause("slow call").seconds)
            if not process.is_alive:
                return
            if work():
                break
            await Pause(max(process.store_is_back_at - world.clock.true, 0))
        self.jobs -= 1
        if then:
            await then(self)

    # As the Store

    def lease(self):
        self.process.leases.append(self._world.store.lease())
        return self.process.leases[-1]

    def write(self, work, *, once=False):
        on_draft, self._on_first_draft = self._on_first_draft, None
        on_commit, self.on_commit = self.on_commit, None
        self.fail_if(self._world.clock.true < self.process.store_is_back_at)

        def draft(ledger):
            if on_draft:
                on_draft()
            return work(ledger)

        return SqlStore(_RacedDatabase(self, on_commit), self._world.clock).write(draft, once=once)

    def fail_if(self, fails):
        if fails:
            self.is_disturbed = True
            raise StoreError("store_unavailable", "a simulated fault")
