"""The pinned transports skip httpx's constructor, and set its private `_pool` themselves."""

import httpcore
import httpx
import pytest

from guard402.io.pinning import AsyncPinnedTransport, PinnedTransport


@pytest.mark.parametrize(
    ("theirs", "ours", "pool"),
    [
        (httpx.HTTPTransport, PinnedTransport, httpcore.ConnectionPool),
        (httpx.AsyncHTTPTransport, AsyncPinnedTransport, httpcore.AsyncConnectionPool),
    ],
)
def test_httpx_keeps_only_a_pool_in_a_transport(theirs, ours, pool):
    assert {name: type(value) for name, value in vars(theirs()).items()} == {"_pool": pool}
    assert type(ours()._pool) is pool
