"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from imgcomp.errors import OutputError


@contextmanager
def atomic_output(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name beside `path`, and rename once the block has succeeded."""
    partial = path.parent / f".imgcomp-{secrets.token_hex(8)}.partial"
    try:
        file = partial.open("x+b")
        try:
            with file:
                yield file
            os.replace(partial, path)  # noqa: PTH105
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error
