"""pytest fixtures. In conftest.py: `pytest_plugins = ["guard402.testing.plugin"]`."""

from collections.abc import Iterator

import pytest

from guard402.facade.guard import Guard
from guard402.policy.settings import Policy
from guard402.testing import SandboxSeller, throwaway_guard


@pytest.fixture
def sandbox_seller() -> SandboxSeller:
    """Returns a seller that asks $0.01 for any request."""
    return SandboxSeller()


@pytest.fixture
def sandbox_policy() -> Policy:
    """Returns the policy of `sandbox_guard`. Override this fixture to test your own policy."""
    return Policy()


@pytest.fixture
def sandbox_guard(sandbox_policy: Policy) -> Iterator[Guard]:
    """Yields a guard with a throw-away key and store."""
    with throwaway_guard(sandbox_policy) as guard:
        yield guard
