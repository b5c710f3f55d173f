"""Loads a folder of corpus/, and holds it to its pinned hash.

After changing a case on purpose: python -m tests.corpus FOLDER
"""

import hashlib
import json
import sys
from pathlib import Path

CORPUS = Path(__file__).resolve().parents[1] / "corpus"


def _files(folder):
    paths = sorted((CORPUS / folder).glob("*.json"))
    return {path.stem: json.loads(path.read_text("utf-8")) for path in paths}


def corpus_hash(folder):
    """Of the parsed files, so that line endings and layout do not count."""
    canonical = json.dumps(_files(folder), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


def load_corpus(folder):
    """Each file's content, by its name without `.json`."""
    pinned = (CORPUS / folder / "SHA256").read_text().strip()
    assert corpus_hash(folder) == pinned, f"To pin a change: python -m tests.corpus {folder}"
    return _files(folder)


if __name__ == "__main__":
    (CORPUS / sys.argv[1] / "SHA256").write_text(corpus_hash(sys.argv[1]) + "\n")
