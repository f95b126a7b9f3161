"""A compressed stream, read by offset. Reading it in order takes one pass, and no room."""

import lzma
import threading
import zlib
from collections import deque
from collections.abc import Iterator

from imgcomp.errors import InputError
from imgcomp.formats.blobs import Blob, open_blob
from imgcomp.formats.locations import BLOCK_BYTES, KEPT_BLOCKS
from imgcomp.formats.spool import spooled
from imgcomp.formats.streams import compression_of, library_for
from imgcomp.inputs.archives.archive import check_expansion

_MOST_PASSES = 2  # before the one that is kept in a temporary file


class Unpacked:
    """Going back past its last few blocks starts it again, but only so often: time stays linear."""

    def __init__(self, packed: Blob) -> None:
        self._packed = packed
        self._library = library_for(compression_of(packed) or "")
        self._lock = threading.Lock()
        self._passes = 0
        self._copy: Blob | None = None
        self._start()

    def read_at(self, offset: int, count: int) -> bytes:
        """Fewer bytes at the end."""
        with self._lock:
            if offset // BLOCK_BYTES < self._following - len(self._recent):
                if self._passes >= _MOST_PASSES:
                    self._copy = spooled(self._blocks())
                self._start()
            if self._copy is not None:
                return bytes(self._copy[offset : offset + count])
            try:
                return b"".join(self._pieces(offset, offset + count))
            except BaseException:
                self._start()  # the stream has lost its place
                raise

    def _start(self) -> None:
        self._stream, self._following = self._blocks(), 0
        self._recent: deque[bytes] = deque(maxlen=KEPT_BLOCKS)
        self._passes += 1

    def _pieces(self, start: int, end: int) -> Iterator[bytes]:
        for number in range(start // BLOCK_BYTES, (end - 1) // BLOCK_BYTES + 1):
            while number >= self._following:
                if (block := next(self._stream, None)) is None:
                    return
                self._recent.append(block)
                self._following += 1
            first = number * BLOCK_BYTES
            yield self._recent[number - self._following][max(start - first, 0) : end - first]

    def _blocks(self) -> Iterator[bytes]:
        size, own_error = 0, getattr(self._library, "ZstdError", lzma.LZMAError)
        try:
            stream = self._library.open(open_blob(self._packed))
            while block := stream.read(BLOCK_BYTES):
                check_expansion(size := size + len(block), len(self._packed))
                yield block
        except EOFError as error:
            raise InputError("the archive is cut short") from error
        except (OSError, zlib.error, own_error) as error:
            raise InputError(f"the archive is damaged: {error}") from error
