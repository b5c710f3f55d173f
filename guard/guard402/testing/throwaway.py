"""A guard that shares nothing with the user's own."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from guard402.facade.guard import Guard
from guard402.policy.settings import Policy
from guard402.schemes.evm.wallet import EvmSigner


@contextmanager
def throwaway_guard(policy: Policy | None = None, **arguments: Any) -> Iterator[Guard]:
    """Opens a guard with a new key and a temporary store, for use in a `with` block.

    Args:
        policy: The policy to test. The default is `Policy()`.
        **arguments: Any other arguments of `Guard`.

    Yields:
        The guard. It is closed, and its store deleted, when the block ends.

    Raises:
        InputError: An argument is invalid.
    """
    with TemporaryDirectory(prefix="guard402-", ignore_cleanup_errors=True) as folder:
        own: dict[str, Any] = {
            "signers": [EvmSigner.from_key(secrets.token_bytes(32))],
            "store": Path(folder, "ledger.sqlite3"),
        }
        with patch.dict(os.environ, GUARD402_RUN=""):
            guard = Guard(policy=policy, **own | arguments)
        with guard:
            yield guard
