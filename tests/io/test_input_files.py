import tracemalloc

import pytest

from guard402.io.input_files import load_toml, read_document


def test_a_small_file_costs_little_however_high_its_limit(tmp_path):
    file = tmp_path / "record.json"
    file.write_text("{}")
    tracemalloc.start()
    try:
        assert read_document(file) == b"{}"
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * 2**20


@pytest.mark.parametrize(
    ("text", "said"),
    [('a = 1\nb = "open', r"\(at line 2, the end\)"), ("a = 1 2\n", "newline or end of document")],
)
def test_a_toml_error_names_its_line_and_keeps_its_words(text, said):
    with pytest.raises(ValueError, match=said):
        load_toml(text)
