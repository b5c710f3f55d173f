"""What the manual shows is what its commands and programs print.

After a change of wording, `GUARD402_PIN=1 pytest tests/docs` rewrites the pages.
"""

import os

import pytest

from tests.docs.manual import PAGES, parts
from tests.docs.stage import open_stage
from tests.docs.transcripts import replayed
from tests.rig.programs import require

PIN = bool(os.environ.get("GUARD402_PIN"))  # read now, since each test clears such variables


def shows_output(page):
    return any(part.kind in ("console", "printed") for part in parts(page.read_text()))


@pytest.mark.parametrize("page", list(filter(shows_output, PAGES)), ids=lambda page: page.name)
def test_a_page_shows_what_is_printed(page):
    shown = page.read_text()
    for program in ("sqlite3", "curl"):
        if f" {program} " in shown:
            require(program)
    with open_stage() as stage:
        printed = replayed(shown, stage)
    if PIN and printed != shown:
        page.write_text(printed)
    else:
        assert printed == shown, "If the new output is right: GUARD402_PIN=1 pytest tests/docs"


ONE, TWO = "d_1111111111", "d_2222222222"
NEW_ID = "echo d_$(printf %010d $RANDOM$RANDOM)"


@pytest.mark.parametrize(
    ("block", "is_right"),
    [
        (f"$ {NEW_ID} | tee id\n{ONE}\n$ grep -c {ONE} id\n1\n", True),
        (f"$ {NEW_ID} | tee id\n{ONE}\n$ cat id\n{TWO}\n", False),
        (f"$ {NEW_ID}\n{ONE}\n$ {NEW_ID}\n{ONE}\n", False),
        ("$ echo 'Paid $0.02'\nPaid $0.01\n", False),
        ("$ echo warning >&2\n", False),
        ("$ true\nPaid\n", False),
    ],
    ids=["an id is reused", "one id as two", "two ids as one", "amount", "left out", "made up"],
)
def test_only_what_varies_may_differ(block, is_right):
    page = f"```console\n{block}```\n"
    with open_stage() as stage:
        assert (replayed(page, stage) == page) is is_right
