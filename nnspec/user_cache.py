"""Where compiled kernels and decoded data are kept between runs."""

import os
from pathlib import Path

import platformdirs


def cache_folder(kind: str) -> Path:
    """May not exist yet."""
    return Path(os.environ.get("NNSPEC_CACHE_DIR") or platformdirs.user_cache_dir("nnspec")) / kind
