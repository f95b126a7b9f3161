"""Decorators that compile kernels.

Kernels run without numba's reference counting, so slicing an array or passing it on is free, but
they cannot allocate: callers pass outputs in, and small temporaries come from `vectors.scratch`.
"""

import hashlib
import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core.caching import FunctionCache

_SETTINGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (imgcomp[\w.]*) import (\w*)", re.MULTILINE)
# In a kernel `int` keeps a value's type, and unsigned mixed with signed turns to float.
as_int = cast(Callable[[Any], int], np.int64)

_cache_setting_lock = threading.Lock()


class Forgiving:
    """Mixed into a numba cache."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk under the cache must not fail the user's work
            super().save_overload(signature, compiled)  # type: ignore[misc]


class _KernelCache(Forgiving, FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which takes half a second."""
        with suppress(OSError):
            if (compiled := self._load_overload(signature, context)) is not None:
                return compiled
        _announce_compiling()
        return None


@cache
def _announce_compiling() -> None:
    logging.getLogger("imgcomp").info(
        "compiling kernels for this machine; it takes up to half a minute, and is done only once"
    )


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(**_SETTINGS)(function)
    with cache_folder(function):
        compiled._cache = _KernelCache(function)
    return compiled


@contextmanager
def cache_folder(function: Callable[..., Any]) -> Iterator[None]:
    """A cache that is made inside this is kept where `function`'s machine code belongs."""
    with _cache_setting_lock:
        users_folder = numba.config.CACHE_DIR
        base = users_folder or platformdirs.user_cache_dir("imgcomp")
        numba.config.CACHE_DIR = str(Path(base, _source_digest(function.__module__)))
        with suppress(RuntimeError):  # no writable folder: compile in every process
            yield
        numba.config.CACHE_DIR = users_folder


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into each kernel that calls it. Python cannot call it."""
    return numba.njit(**_SETTINGS, forceinline=True, no_cpython_wrapper=True)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Like `inline`, for a helper that is too large to repeat at each call."""
    return numba.njit(**_SETTINGS, no_cpython_wrapper=True)(function)


@cache
def _source_digest(module: str) -> str:
    """A hash of the module and all that it imports: numba's own key misses edits to callees."""
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name] = _source(name)
            for package, member in _OWN_IMPORT.findall(sources[name]):
                pending += [package.decode(), f"{package.decode()}.{member.decode()}"]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]


@cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""
