import pytest


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache that keeps even the smallest data."""
    monkeypatch.setenv("NNSPEC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("nnspec.data.images.stack._WORTH_KEEPING", 0)
    monkeypatch.setattr("nnspec.data.tables.table._WORTH_KEEPING", 0)
    return tmp_path / "cache" / "data"
