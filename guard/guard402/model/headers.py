"""Checks the headers that a user asks us to send."""

import re

from guard402.model.errors import InputError

TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # a header's name, or a method

_CONTROL = re.compile(r"[\0-\x08\n-\x1f\x7f]")


def given_header(name: str, value: str) -> tuple[bytes, bytes]:
    name, value = name.strip(), value.strip()
    if not TOKEN.fullmatch(name) or _CONTROL.search(value):
        # It is not quoted, since a header often holds a key.
        raise InputError("usage", "A header is one line, such as 'Accept: application/json'.")
    return name.encode(), value.encode(errors="surrogateescape")
