import pytest

from tests.console.visitors import visit


@pytest.fixture
def console(make_guard):
    """A console on the test's store. Like the command's, its guard has no key."""
    with visit(make_guard(signers=[])) as visitor:
        yield visitor
