"""Signs a digest with a local key."""

from collections.abc import Callable
from importlib.util import find_spec


def load_key(secret: bytes) -> tuple[bytes, Callable[[bytes], bytes]]:
    """The 64-byte public key, and a function from a digest to r, s and a parity byte."""
    if find_spec("coincurve"):
        # eth-keys would use it too, but is slow to import and sets the key up for each signature.
        import coincurve

        fast = coincurve.PrivateKey(secret)
        public = fast.public_key.format(compressed=False)[1:]
        return public, lambda digest: fast.sign_recoverable(digest, hasher=None)
    from eth_keys.datatypes import PrivateKey

    key = PrivateKey(secret)
    return key.public_key.to_bytes(), lambda digest: key.sign_msg_hash(digest).to_bytes()
