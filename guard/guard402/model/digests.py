"""The digests that the store keeps. A change to their form would orphan what users have stored."""

import hashlib


def digest(*parts: object) -> str:
    """The first 32 hex digits of the SHA-256 of `parts`, written as an ASCII Python tuple.

    Pass only built-in values. The text of any other object holds its class's name.
    """
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
