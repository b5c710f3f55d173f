import base64
import hashlib
import re

from guard402_cli.html import page, table, tag

ATTACK = '"><script>alert(1)</script>\u202e'


def test_text_stays_text_in_titles_cells_and_attributes():
    text = page(ATTACK, table([ATTACK], [[ATTACK]]), tag("p", ATTACK, title=ATTACK))
    assert "<script" not in text and "\u202e" not in text
    assert text.count("&quot;&gt;&lt;script&gt;") == 6


def test_the_policy_allows_only_the_page_s_own_style():
    text = page("Title", style="b { color: red }")
    css = re.search("<style>(.*)</style>", text, re.DOTALL)[1]
    digest = base64.b64encode(hashlib.sha256(css.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}';" in text
