import pytest

from site_node.tables.formats import delimited, files


@pytest.fixture(params=["careful", "quick", "small blocks"])
def each_path(request, monkeypatch):
    """Sends small files down the paths that large ones take."""
    if request.param != "careful":
        monkeypatch.setattr(delimited, "ARROW_FROM_CHARS", 1)
    if request.param == "small blocks":
        monkeypatch.setattr(files, "BLOCK_BYTES", 64)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
