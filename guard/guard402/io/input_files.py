"""Reads the files that users hand over, each within its limit. The Path `-` is standard input."""

import io
import json
import os
import sys
import tomllib
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Literal, TextIO

from guard402.model import limits
from guard402.model.encoding import load_json
from guard402.model.errors import InputError

File = str | os.PathLike[str]


def read_bytes(file: File, max_bytes: int, setting: str = "") -> bytes:
    """Reads at most one byte more than `max_bytes`, so that the caller can detect an excess."""
    size = max_bytes + 1
    try:
        if file == Path("-"):
            return _once(sys.stdin, size)
        if setting and Path(file).is_fifo():
            return _once(Path(file), size)
        with Path(file).open("rb") as stream:
            return _take(stream, size)
    except OSError as error:
        raise _unreadable(file, setting, str(error.strerror or error)) from None


def read_document(file: File) -> bytes:
    """Reads a run record, a report or a key set. Raises InputError."""
    data = read_bytes(file, limits.DOCUMENT_BYTES)
    if len(data) > limits.DOCUMENT_BYTES:
        size = limits.DOCUMENT_BYTES // limits.MIB
        raise InputError("too_large", f"{file}: Over the limit of {size} MiB.")
    return data


def read_settings(path: Path, kind: Literal["config", "keystore"]) -> str:
    """Reads the config or the keystore as text. Raises InputError."""
    data = read_bytes(path, limits.SETTINGS_FILE_BYTES, kind)
    problem = f"it is over the limit of {limits.SETTINGS_FILE_BYTES // limits.MIB} MiB"
    if len(data) <= limits.SETTINGS_FILE_BYTES:
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            problem = "it is not UTF-8 text, so save it as UTF-8"
    raise _unreadable(path, kind, problem)


def read_input(path: os.PathLike[str], max_bytes: int) -> str:
    """Reads a file as text. Raises InputError."""
    data = read_bytes(path, max_bytes)
    if len(data) > max_bytes:
        raise bad_file(path, f"It is over the limit of {max_bytes // limits.MIB} MiB.")
    try:
        return decoded(data)
    except UnicodeDecodeError:
        raise bad_file(path, "It is not UTF-8 text, so save it as UTF-8.") from None


def parse_json(path: os.PathLike[str], text: str) -> Any:
    try:
        return load_json(text)
    except ValueError as error:
        raise bad_file(path, f"It is not valid JSON: {error}") from None


def load_toml(text: str) -> dict[str, Any]:
    """Raises ValueError, which names the line."""
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        last = f"(at line {len(text.splitlines())}, the end)"
        problem = str(error).replace("(at end of document)", last)
        raise ValueError(f"It is not valid TOML: {problem}") from None


def bad_file(path: os.PathLike[str], problem: str) -> InputError:
    return InputError("bad_file", f"{os.fspath(path)}: {problem}")


def _unreadable(file: File, setting: str, problem: str) -> InputError:
    if setting:
        return InputError(f"bad_{setting}", f"{file}: Cannot read the {setting}: {problem}.")
    return InputError("file_error", f"{os.fspath(file)}: {problem}.")


@lru_cache(maxsize=4)
def _once(pipe: TextIO | Path, size: int) -> bytes:
    """A command may load a file twice, and a pipe would be empty the second time."""
    with pipe.open("rb") if isinstance(pipe, Path) else nullcontext(pipe.buffer) as stream:
        return _take(stream, size)


def _take(stream: BinaryIO, size: int) -> bytes:
    """Reads in chunks, since `read(size)` would reserve all of `size` even for a small file."""
    kept = io.BytesIO()
    while chunk := stream.read(min(size - kept.tell(), limits.MIB)):
        kept.write(chunk)
    return kept.getvalue()


def decoded(data: bytes) -> str:
    """Reads UTF-8, and also UTF-16, in which PowerShell saves a command's output."""
    return data.decode(json.detect_encoding(data))
