"""Runs blocking jobs side by side, with a limit for each origin."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def fan_out(
    jobs: Sequence[T],
    work: Callable[[T], R],
    origin_of: Callable[[T], str],
    concurrency: int,
    per_origin: int,
) -> Iterator[tuple[int, R]]:
    """Yields each job's index and result as the job ends. Closing the iterator starts no more jobs.

    A job starts only when its origin is under `per_origin`, so one slow seller cannot take every
    thread. The threads are daemons, unlike a pool's, so that Ctrl-C need not wait for them.
    """
    waiting: dict[str, deque[int]] = {}
    for index, job in enumerate(jobs):
        waiting.setdefault(origin_of(job), deque()).append(index)
    # `turns` names an origin once for each further job that it may start now.
    turns = deque(o for slot in range(per_origin) for o in waiting if slot < len(waiting[o]))
    ended: SimpleQueue[tuple[str, int, R | BaseException]] = SimpleQueue()

    def run(origin: str, index: int) -> None:
        try:
            ended.put((origin, index, work(jobs[index])))
        except BaseException as error:
            ended.put((origin, index, error))

    running = 0
    for _ in jobs:
        while turns and running < concurrency:
            origin = turns.popleft()
            if waiting[origin]:
                arguments = (origin, waiting[origin].popleft())
                threading.Thread(target=run, args=arguments, daemon=True).start()
                running += 1
        origin, index, outcome = ended.get()
        if isinstance(outcome, BaseException):
            raise outcome
        running -= 1
        turns.append(origin)
        yield index, outcome
