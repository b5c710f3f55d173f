"""Writes the files that may hold a secret: the config and the keys."""

import os
import tempfile
from pathlib import Path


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


def replace_private(path: Path, text: str) -> None:
    """Owner-only, whatever the old file was, and old or new after a crash."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    create_private(draft, text)
    draft.replace(path)
