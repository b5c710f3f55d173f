"""Writes the files that may hold a secret: the config and the keys."""

import os
import tempfile
from pathlib import Path


def create_private(path: Path, text: str) -> None:
    """Creates a file that only its owner can read. Raises FileExistsError.

    After a crash, the file is either complete or absent.
    """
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
    """Replaces a file with one that only its owner can read. A crash leaves the old or the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    create_private(draft, text)
    draft.replace(path)
