"""Requests, captures and lists of endpoints, from a file or standard input."""

import os
import sys
from pathlib import Path
from typing import Any

from guard402.protocol import limits
from guard402.protocol.encoding import load_json
from guard402.protocol.errors import InputError
from guard402.protocol.saved_forms import decode_text, read_saved


def read_bytes(path: os.PathLike[str], max_bytes: int) -> bytes:
    """One byte more than `max_bytes`, at most. The path `-` is standard input."""
    if os.fspath(path) == "-":
        return sys.stdin.buffer.read(max_bytes + 1)
    try:
        with Path(path).open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError as error:
        raise InputError("file_error", f"{os.fspath(path)}: {error.strerror or error}.") from None


def read_input(path: os.PathLike[str], max_bytes: int) -> str:
    data = read_bytes(path, max_bytes)
    if len(data) > max_bytes:
        raise bad_file(path, f"It is over the limit of {max_bytes // limits.MIB} MiB.")
    try:
        return decode_text(data)
    except InputError:
        raise bad_file(path, "It is not UTF-8 text, so save it as UTF-8.") from None


def read_saved_file(path: os.PathLike[str]) -> dict[str, Any]:
    """A JSON object, or a 402 in any other saved form."""
    text = read_input(path, limits.SAVED_BYTES)
    try:
        return read_saved(text)
    except InputError as error:
        raise bad_file(path, f"I{error.message[1:]}.\n{error.fix}") from None


def parse_json(path: os.PathLike[str], text: str) -> Any:
    try:
        return load_json(text)
    except ValueError as error:
        raise bad_file(path, f"It is not valid JSON: {error}") from None


def bad_file(path: os.PathLike[str], problem: str) -> InputError:
    return InputError("bad_file", f"{os.fspath(path)}: {problem}")
