import pytest
from joblib.externals.loky import get_reusable_executor


@pytest.fixture
def no_cache(monkeypatch):
    """Disable the cache, and restart the workers so that they inherit the setting."""
    monkeypatch.setenv("VOXLIB_CACHE_GB", "0")
    get_reusable_executor(reuse=True).shutdown()
    yield
    get_reusable_executor(reuse=True).shutdown()
