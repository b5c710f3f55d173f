import tracemalloc

from guard402.io.input_files import read_document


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
