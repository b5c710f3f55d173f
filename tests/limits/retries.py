"""How far a request is still taken for a retry."""

from guard402 import Policy
from guard402.model import limits
from guard402.store import open_store
from tests.fixtures import Clock
from tests.limits.trial import ceiling, taken
from tests.purchase.retries import call, lost, working


def is_one_purchase(site, *bodies):
    guard = site.guard()
    site.shop.answers = [lost()]
    assert [call(site.shop, guard, method="POST", content=body) for body in bodies] == [502, 200]
    return len(site.shop.nonces) == 1


@ceiling("RESPELT_BODY_BYTES")
def respelt_body(site, size):
    return is_one_purchase(site, b'{"a":1,"b":2}'.ljust(size), b'{"b":2,"a":1}'.ljust(size))


@ceiling("JSON_DEPTH")
def respelt_depth(site, depth):
    return is_one_purchase(site, b"[" * depth + b"]" * depth, b"[ " * depth + b"]" * depth)


@ceiling("LONGEST_POLLING_SECONDS", step=120)
def polling(site, seconds):
    clock, polls = Clock(), 10 * seconds // limits.LONGEST_POLLING_SECONDS
    store = open_store(str(site.folder / "polls.sqlite3"), clock)
    guard = site.guard(store=store, retry_window=limits.LONGEST_POLLING_SECONDS / 8)
    site.shop.answers = [working() for _ in range(polls + 1)]
    for _ in range(polls + 1):
        assert call(site.shop, guard) == 202
        clock.advance((seconds - 60) / polls)  # Real time passes too, though less than a minute.
    return len(site.shop.nonces) == 1


@ceiling("MAX_REBUYS")
def rebuys(site, count):
    for_host = taken(lambda: Policy(hosts={"shop.test": {"rebuy": count}}), "100")
    assert taken(lambda: Policy(rebuy=count), "100") == for_host
    return for_host
