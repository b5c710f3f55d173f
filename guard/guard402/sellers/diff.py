"""`guard402 diff`: loads two saved 402s for `policy.drift` to compare. It fetches nothing."""

import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from guard402.dialects.saved import as_submission, decode_text, read_saved
from guard402.io.input_files import read_bytes
from guard402.model import limits
from guard402.model.assets import Asset, AssetTable
from guard402.model.encoding import dump_json
from guard402.model.errors import InputError
from guard402.policy.drift.diff import QuoteDiff, diff_pair
from guard402.policy.drift.pair import SIDES, bad_shape, check_size, read_pair
from guard402.sellers.endpoint_history import HISTORY_ID, HistoryQueries
from guard402.store import StoreLocation, store_at

Saved = str | bytes | os.PathLike[str] | Mapping[str, Any]

_HAR_START, _HAR_START_BYTES = re.compile(r'\s*\{\s*"log"\s*:'), 256


def diff(
    first: Saved,
    second: Saved | None = None,
    *,
    assets: Iterable[Asset] = (),
    store: StoreLocation = None,
) -> QuoteDiff:
    """Compares two saved 402s for one resource. It fetches nothing and stores nothing.

    Args:
        first: The earlier 402, as text, bytes or a mapping in any saved form, as a history id, or
            as the Path of a file. A string never names a file, so that text from an agent cannot.
        second: The later 402, likewise. Leave it out if `first` is `{"first": …, "second": …}`.
        assets: Tokens to know besides the built-in ones, so that their prices show in dollars.
        store: Where history ids are looked up. None is the default store.

    Returns:
        A grade for each field of the first option, and the changes to every option.

    Raises:
        InputError: A file or a history id cannot be read, or the two are not 402s for one resource.
            In the last case the error also has `reason` and `side`.
        StoreError: A history id was given, and the store cannot be read.
    """
    return diff_pair(load_pair(first, second, store), AssetTable(assets), time.time())


def precheck_pair(
    first: Saved, second: Saved | None = None, *, store: StoreLocation = None
) -> None:
    """Raises the errors that `diff` would raise, without comparing the two."""
    read_pair(load_pair(first, second, store))


def text_or_path(argument: str) -> str | Path:
    """Tells whether a command-line argument is a saved 402 or a history id, or names a file."""
    # The base64 of a JSON object, as in a pasted header, starts with "ey" or "ew".
    is_text = HISTORY_ID.fullmatch(argument) or argument.lstrip().startswith(("ey", "ew", "{"))
    is_file = os.path.lexists(argument) or ("." in argument and "{" not in argument)
    return argument if is_text and not is_file else Path(argument)


def load_pair(first: Saved, second: Saved | None, store: StoreLocation) -> dict[str, Any]:
    """Returns both sides as one `{first, second}` object, which `diff` also accepts."""
    given: dict[str | None, Saved] = {None: first}
    if second is not None:
        given = dict(zip(SIDES, (first, second), strict=True))
    if all(isinstance(side, os.PathLike) and os.fspath(side) == "-" for side in (first, second)):
        raise InputError("usage", "Only one side can be standard input.")
    data = {side: _out_of_har(_as_bytes(saved, side, store), side) for side, saved in given.items()}
    # Size is checked first, and is measured in UTF-8 whatever encoding the file has.
    texts = (raw.decode(json.detect_encoding(raw), "replace") for raw in data.values())
    check_size(sum(len(text.encode()) for text in texts))
    documents = {side: _document(raw, side) for side, raw in data.items()}
    return documents.get(None) or {
        side: as_submission(document) for side, document in documents.items() if side
    }


def _out_of_har(data: bytes, side: str | None) -> bytes:
    """The cap on size is for the 402, and not for the other traffic that was saved with it."""
    start = data[:_HAR_START_BYTES].decode(json.detect_encoding(data), "replace")
    if len(data) > limits.SAVED_BYTES or not _HAR_START.match(start):
        return data
    return dump_json(_document(data, side)).encode()


def _document(data: bytes, side: str | None) -> dict[str, Any]:
    try:
        return read_saved(decode_text(data))
    except InputError as error:
        raise bad_shape("unreadable", side, error.message, error.fix) from None


def _as_bytes(saved: Saved, side: str | None, store: StoreLocation) -> bytes:
    if isinstance(saved, bytes):
        return saved
    if isinstance(saved, os.PathLike):
        return read_bytes(saved, limits.SAVED_BYTES)
    if isinstance(saved, str):
        text = stored_capture(saved, store) if HISTORY_ID.fullmatch(saved.strip()) else saved
    else:
        try:
            document = dict(saved) if isinstance(saved, Mapping) else saved
            text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        except (TypeError, ValueError, RecursionError):
            raise bad_shape("unreadable", side, "it is not text, a Path or JSON data") from None
    return text.encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does


def stored_capture(history_id: str, store: StoreLocation) -> str:
    """Returns the 402 that is stored under a history id, as JSON text."""
    with closing(store_at(store)) as opened:
        capture = opened.read(lambda led: HistoryQueries(led.transaction).capture(history_id))
    if capture is None:
        message = f"No quote is stored as {history_id.strip()}."
        raise InputError("unknown_history_id", message, "To list them: guard402 history")
    return capture
