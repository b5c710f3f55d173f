"""Requests, captures and lists of endpoints, from a file or standard input."""

import os
import sys
from typing import Any

from guard402.api.documents import read_document
from guard402.protocol import limits
from guard402.protocol.encoding import load_json
from guard402.protocol.errors import InputError


def read_input(path: os.PathLike[str], max_bytes: int) -> str:
    """The path `-` is standard input."""
    data = sys.stdin.buffer.read(max_bytes + 1) if os.fspath(path) == "-" else read_document(path)
    if len(data) > max_bytes:
        raise bad_file(path, f"It is over the limit of {max_bytes // limits.MIB} MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise bad_file(path, "It is not UTF-8 text, so save it as UTF-8.") from None


def parse_json(path: os.PathLike[str], text: str) -> Any:
    try:
        return load_json(text)
    except ValueError as error:
        raise bad_file(path, f"It is not valid JSON: {error}") from None


def bad_file(path: os.PathLike[str], problem: str) -> InputError:
    return InputError("bad_file", f"{os.fspath(path)}: {problem}")
