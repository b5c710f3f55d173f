"""Gateways for tests: on a thread of this process, or as a real `guard402 serve`."""

from contextlib import ExitStack

import pytest


@pytest.fixture
def make_gateway(make_guard):
    """make_gateway(guard=None, **options): a Gateway. Unless told otherwise it allows loopback."""
    from tests.gateway.rig import gateway_on_a_thread

    with ExitStack() as stack:
        yield lambda guard=None, **options: stack.enter_context(
            gateway_on_a_thread(guard or make_guard(), **{"allow_private": True} | options)
        )


@pytest.fixture
def gateway(make_gateway):
    return make_gateway()


@pytest.fixture
def start_serve():
    """start_serve(*flags, **environment): a Gateway with a `process`, on GUARD402_HOME's config."""
    from tests.gateway.rig import serve_process

    with ExitStack() as stack:
        yield lambda *flags, **environment: stack.enter_context(serve_process(flags, environment))
