"""What the EVM and Solana chains share."""

import base64
import json
from typing import NamedTuple


class Buyer(NamedTuple):
    key: str  # 0x-hex on EVM, base58 on Solana
    address: str


def decode_header(header):
    """The JSON inside a challenge, payment or receipt header."""
    return json.loads(base64.b64decode(header, validate=True))
