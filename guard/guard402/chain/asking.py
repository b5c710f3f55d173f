"""Puts a question to the nodes of one network, within a deadline."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from guard402.chain.status import Inquiry, reader_for
from guard402.io.jsonrpc import Node, Rpc, RpcError
from guard402.model import limits
from guard402.model.chain_evidence import Question, Silence

T = TypeVar("T")


def inquire(nodes: Sequence[Node], question: Question) -> Inquiry:
    """Asks all the nodes at once, so that any one of them can object."""
    if not nodes:
        return Inquiry(question, ())
    reader = reader_for(question)
    outcomes = _ask(nodes, lambda rpc: reader.read(rpc, question))
    answers = [
        reading._replace(problem=problem) if reading else Silence(node.name, str(problem))
        for node, (reading, problem) in zip(nodes, outcomes, strict=True)
    ]
    return Inquiry(question, tuple(answers))


def first_answer(nodes: Sequence[Node], work: Callable[[Rpc], T]) -> T:
    """Asks the nodes in turn, and returns the first answer.

    It is for questions where one node's answer is enough. It raises RpcError if none answers.
    """
    problems = []
    for node in nodes:
        [(answer, problem)] = _ask([node], lambda rpc: [work(rpc)])
        if answer is not None:
            return answer
        problems.append(f"{node.name}: {problem}")
    raise RpcError("; ".join(problems) or "no RPC is set")


def _ask(
    nodes: Sequence[Node], work: Callable[[Rpc], Iterable[T]]
) -> list[tuple[T | None, str | None]]:
    """Runs `work` on all the nodes at once, until the deadline.

    For each node, it returns the last value that `work` yielded in time, and the problem that
    stopped it, if any.
    """
    deadline = time.monotonic() + limits.RPC_QUESTION_SECONDS
    latest: list[T | None] = [None] * len(nodes)
    problems: list[str | None] = ["it timed out"] * len(nodes)

    def run(index: int) -> None:
        try:
            for answer in work(Rpc(nodes[index], deadline)):
                latest[index] = answer
            problems[index] = None
        except RpcError as error:
            problems[index] = error.message

    # These are daemon threads, abandoned at the deadline, because no timeout ends a slow DNS lookup
    # or a slow drip of headers.
    threads = [threading.Thread(target=run, args=(n,), daemon=True) for n in range(len(nodes))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return list(zip(latest, problems, strict=True))
