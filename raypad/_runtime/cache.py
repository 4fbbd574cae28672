"""The folder on each node for what outlasts a run."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("RAYPAD_CACHE"):
        return Path(chosen).resolve()
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(user_cache, "raypad").resolve()
