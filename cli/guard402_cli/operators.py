"""Keeps a command under `guard402 run` from lifting its own limits by accident."""

import os

from guard402 import InputError


def require_operator() -> None:
    """A refusal names `guard402 approve`, and a coding agent does as error messages say."""
    if os.environ.get("GUARD402_GATEWAY"):
        raise InputError(
            "operator_only",
            "This is for the person who started `guard402 run`, and not for the program under it.",
            "Ask them to do it, in a terminal of their own.",
        )
