"""Compiled kernels on disk. A cache that is damaged or cannot be written costs a compile, and nothing else."""

import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import FunctionCache, IndexDataCacheFile

_ENGINE = Path(__file__).parents[2]
_SOURCES = ("_kernels/**/*.py", "_frontend/*.py", "config.py", "constellation.py")  # with the constants that they read


def _folder() -> Path:
    """Named after all the kernels' sources: Numba alone misses an edit to a callee's file."""
    paths = sorted(path for pattern in _SOURCES for path in _ENGINE.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("unsmear"), digest.hexdigest()[:16])


FOLDER = _folder()


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Machine code with a flipped bit would load, and then crash or miscalculate."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # unpickling damaged bytes may raise anything
            return {}

    def save(self, key: Any, data: Any) -> None:
        code = self._dump(data)
        super().save(key, (repr(key), code, hashlib.sha256(code).digest()))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            owner, code, digest = super().load(key)
            # Two processes that save at once can both claim a file's name.
            if owner == repr(key) and digest == hashlib.sha256(code).digest():
                return pickle.loads(code)
        return None


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def keep_in_cache(dispatcher: Any) -> None:
    shared_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(FOLDER)
    try:
        with suppress(RuntimeError):  # Numba found no folder that it may write
            cache = _Cache(dispatcher.py_func)
            if Path(cache.cache_path).is_relative_to(FOLDER):  # its fallbacks are not named after the sources
                dispatcher._cache = cache
    finally:
        numba.config.CACHE_DIR = shared_folder
