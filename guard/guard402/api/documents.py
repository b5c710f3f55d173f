"""Reads the records, reports and key sets that users hand over."""

import os
from pathlib import Path

from guard402.protocol import limits
from guard402.protocol.errors import InputError

File = str | os.PathLike[str]


def read_document(file: File) -> bytes:
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(limits.DOCUMENT_BYTES + 1)
    except OSError as error:
        raise InputError("file_error", f"{file}: {error.strerror or error}.") from None
    if len(data) > limits.DOCUMENT_BYTES:
        raise InputError(
            "too_large", f"{file}: Over the limit of {limits.DOCUMENT_BYTES // limits.MIB} MiB."
        )
    return data
