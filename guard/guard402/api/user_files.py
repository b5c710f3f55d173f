"""The config and the keystore on disk: small, private, and never replaced."""

import os
import tempfile
from pathlib import Path

from guard402.protocol import limits
from guard402.protocol.errors import InputError


def read_text(path: Path, kind: str) -> str:
    """`kind` is "config" or "keystore"."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.SETTINGS_FILE_BYTES + 1)
        if len(data) <= limits.SETTINGS_FILE_BYTES:
            return data.decode("utf-8-sig")
        problem = f"it is over the limit of {limits.SETTINGS_FILE_BYTES >> 20} MiB"
    except OSError as error:
        problem = error.strerror or str(error)
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text, so save it as UTF-8"
    raise InputError(f"bad_{kind}", f"{path}: Cannot read the {kind}: {problem}.")


def create_private(path: Path, text: str) -> None:
    """Owner-only, and whole or absent after a crash. Raises FileExistsError."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent) as draft:
            draft.write(text)
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)  # Unlike a rename, this cannot replace a file.
    except OSError as error:
        error.filename = str(path)  # The draft's name means nothing to the user.
        raise
