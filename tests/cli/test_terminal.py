"""What a terminal of a given width gets. A pipe gets every line whole."""

import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios

from hypothesis import given, settings
from hypothesis import strategies as st

from guard402_cli.terminal import fitted, table_lines

ADDRESS = "0x" + "a1" * 20
REASON = "the seller answered 500 after it had taken the payment, and sent nothing else"
ROW = ["p_1", ADDRESS, REASON]
HEADINGS = ["id", "payee", "why"]


def test_a_pipe_gets_one_line_for_each_row():
    heading, row = table_lines(HEADINGS, [ROW], None)
    assert heading.split() == ["ID", "PAYEE", "WHY"]
    assert row == f"p_1  {ADDRESS}  {REASON}"


def test_prose_gives_way_before_an_address():
    _, *lines = table_lines(HEADINGS, [ROW], 80)
    assert lines[0].startswith(f"p_1  {ADDRESS}  the seller")
    assert " ".join(line[49:] for line in lines) == REASON


def test_columns_that_cannot_fit_are_folded_under_the_first():
    lines = list(table_lines(HEADINGS, [["p_1", ADDRESS, "late"], ["p_2", ADDRESS, "-"]], 50))
    assert lines == ["ID   PAYEE", "    WHY", f"p_1  {ADDRESS}", "    late", f"p_2  {ADDRESS}"]


def test_a_long_word_gives_up_its_indent():
    nonce = "0x" + "f" * 64
    assert fitted(f"  Nonce        {nonce}", 80) == ["  Nonce", nonce.rjust(80)]


words = st.text("abc-/0", min_size=1, max_size=45)
cells = st.lists(words, min_size=1, max_size=6).map(" ".join)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.lists(cells, min_size=3, max_size=3), max_size=4), st.integers(60, 130))
def test_any_table_fits_and_keeps_every_word_whole(rows, width):
    lines = list(table_lines(HEADINGS, rows, width))
    assert all(len(line) <= width for line in lines)
    given_words = {word for row in rows for cell in row if cell != "-" for word in cell.split()}
    assert given_words <= set(" ".join(lines).split())


def test_a_command_to_paste_stays_on_one_line():
    command = "guard402 approve d_7f3a9c --config /srv/agents/production/guard402.toml"
    assert fitted(f"{REASON}. To accept it: {command}", 80)[-1] == f"  {command}"


def test_a_real_terminal_is_measured():
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    command = [sys.executable, "-m", "guard402_cli", "rules", "price-rise"]
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    subprocess.run(command, stdout=theirs, env=environment, check=True)
    on_terminal = os.read(ours, 65536).decode()
    os.close(ours), os.close(theirs)
    piped = subprocess.check_output(command, text=True)
    assert max(map(len, on_terminal.splitlines())) <= 60 < max(map(len, piped.splitlines()))
    assert on_terminal.split() == piped.split()
