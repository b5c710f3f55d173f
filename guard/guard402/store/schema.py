"""The numbered migrations. The highest number is the format version."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from guard402.model.errors import StoreError


@cache
def _migrations() -> dict[int, Path]:
    files = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
    return {int(file.name.partition("_")[0]): file for file in files}


def format_version() -> int:
    return max(_migrations())


def refuse_newer(version: int, where: str) -> None:
    if version > format_version():
        raise StoreError(
            "store_too_new",
            f"the store at {where} has format {version}, from a newer guard402; this one reads "
            f"up to {format_version()}",
            "Upgrade guard402. The store was not changed.",
        )


def upgrade_statements(version: int, serial: str) -> Iterator[str]:
    """Yields the SQL statements that take a store from `version` to the current format."""
    for number, file in _migrations().items():
        if number > version:
            script = re.sub(r"--.*", "", file.read_text(encoding="utf-8"))
            yield from filter(str.strip, script.replace("{serial}", serial).split(";"))
