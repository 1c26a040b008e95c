import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def _cache_of_the_tests(request, tmp_path_factory):
    """Keeps the user's own cache out of the tests. Kernels stay from run to run; they are named by their content."""
    store = getattr(request.config, "cache", None)
    folder = store.mkdir("nnspec") if store else tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NNSPEC_CACHE_DIR", os.environ.get("NNSPEC_CACHE_DIR", str(folder)))
        yield
