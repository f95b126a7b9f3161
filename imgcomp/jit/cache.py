"""Machine code on disk: one file for each kernel and signature, named by a hash of all its inputs.

A file is a SHA-256 of its key and contents, then numba's pickle. It appears whole or not at all,
and there is no index, so processes need no lock. Any doubt about a file means compiling again.
"""

import hashlib
import logging
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs

from imgcomp import __version__
from imgcomp.atomic import atomic_output
from imgcomp.jit.digest import code_digest

_CHECKSUM_BYTES = 32
_VERSIONS = __version__, sys.version, numba.__version__, llvmlite.__version__, np.__version__


class KernelCache:
    """Takes the place of a numba dispatcher's own cache, whose method names it keeps.

    Those names are private, and so are others that it uses, always where an exception is caught.
    So a release of numba that changes them costs time and nothing else.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher, self._replaced = dispatcher, dispatcher._cache

    @classmethod
    def serve(cls, dispatcher: Any) -> None:
        with suppress(AttributeError):
            dispatcher._cache = cls(dispatcher)

    def __getattr__(self, name: str) -> Any:
        """All else is left to numba's own cache, which keeps nothing."""
        return getattr(self._replaced, name)

    @property
    def cache_path(self) -> Path:
        return Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("imgcomp"), "kernels")

    def load_overload(self, *arguments: Any, **others: Any) -> Any:
        """Unlike numba, does not first import all that it can compile: that takes half a second."""
        with suppress(Exception):
            signature, context = *arguments, *others.values()
            path = self._path(signature)
            stored = memoryview(path.read_bytes())
            checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == _checksum(path, contents):
                return self.rebuild(pickle.loads(contents), context)
        _tell(
            "compiling kernels for this machine: about half a minute, once for each kind of image"
        )
        return None

    def save_overload(self, *arguments: Any, **others: Any) -> None:
        try:
            signature, compiled = *arguments, *others.values()
            path = self._path(signature)
            contents = numba.core.serialize.dumps(self.reduce(compiled))
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_output(path) as file:
                file.write(_checksum(path, contents) + contents)
        except Exception:  # not even a full disk may fail the user's work
            _tell(
                "compiled kernels cannot be kept, so the next run will compile them again; "
                "set NUMBA_CACHE_DIR to a folder that can be written"
            )

    def target(self) -> object:
        """What the code is compiled for: the CPU's name and features, and numba's settings."""
        irrelevant = "CACHE", "CUDA", "THREAD"
        settings = {
            name: repr(value)
            for name, value in vars(numba.config).items()
            if name.isupper() and not any(word in name for word in irrelevant)
        }
        return self._dispatcher.targetctx.codegen().magic_tuple(), repr(sorted(settings.items()))

    def reduce(self, compiled: Any) -> Any:
        if compiled.library.has_dynamic_globals:
            raise ValueError("the code holds addresses of this process")
        return compiled._reduce()

    def rebuild(self, reduced: Any, context: Any) -> Any:
        return numba.core.compiler.CompileResult._rebuild(context, *reduced)

    def _path(self, signature: Any) -> Path:
        key = code_digest([self._dispatcher, signature, self.target(), _VERSIONS])
        return self.cache_path / f"{self._dispatcher.__name__.strip('<_>')}-{key.hex()[:32]}"


def _checksum(path: Path, contents: bytes | memoryview) -> bytes:
    """Covers the name too, so that a sound file under another's name is refused."""
    checksum = hashlib.sha256(path.name.encode())
    checksum.update(contents)
    return checksum.digest()


@cache
def _tell(message: str) -> None:
    """Once in each process."""
    logging.getLogger("imgcomp").info(message)
