"""The compressed streams in which tar archives come."""

import gzip
import lzma
import sys
from importlib import import_module
from types import ModuleType
from typing import BinaryIO, cast

from imgcomp.errors import OptionError
from imgcomp.extras import needs_extra
from imgcomp.formats.blobs import Blob

_SIGNATURES = {
    "gzip": (b"\x1f\x8b",),
    "bz2": (b"BZh",),
    "xz": (b"\xfd7zXZ\0",),
    "lzma": (b"\x5d\0\0",),
    "zstd": (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),  # pzstd starts with a skippable frame
    "lz4": (b"\x04\x22\x4d\x18",),
}
_GZIP_LEVEL = 6  # the command's; Python's 9 is several times slower
_TAR_MAGIC = slice(257, 262)


def compression_of(file: Blob) -> str | None:
    """By content, since a download may have been unpacked on the way and kept its name."""
    front = bytes(file[: _TAR_MAGIC.stop])
    if front[_TAR_MAGIC] == b"ustar":  # its first member's name could look like anything
        return None
    return next((name for name, starts in _SIGNATURES.items() if front.startswith(starts)), None)


def library_for(compression: str) -> ModuleType:
    """Each has an `open` that takes a file."""
    if compression == "lz4":
        raise OptionError("LZ4 archives can be neither read nor written; use a plain .tar")
    if compression != "zstd":
        return import_module("lzma" if compression == "xz" else compression)
    with needs_extra("zstd", "a .tar.zst archive"):
        return import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )


def compressing(file: BinaryIO, compression: str) -> BinaryIO:
    """Closing it leaves `file` open."""
    if compression == "gzip":  # with no name and no time, so that two runs give the same bytes
        return cast(BinaryIO, gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
    options = {"format": lzma.FORMAT_ALONE} if compression == "lzma" else {}
    return library_for(compression).open(file, "wb", **options)
