"""Files that imgcomp cannot rewrite, but can look into: they pass only if they hold no metadata."""

import bz2
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePath

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.container import Section, read_container
from imgcomp.images.description import Description
from imgcomp.images.signatures import format_of_content
from imgcomp.images.stripping import avif, boxes, marks
from imgcomp.images.stripping.description import stripped
from imgcomp.images.stripping.refusal import UnstrippableError

HEAD_BYTES = 1 << 20  # more than a block of bzip2, which unpacks only whole
_BARE_BOXES = {b"jP  ", b"ftyp", b"rreq", b"jp2h", b"jp2c", b"JXL ", b"jxll", b"jxlc", b"jxlp"}
_J2K_START, _J2K_COMMENT, _J2K_TILE = b"\xff\x4f\xff\x51", b"\xff\x64", b"\xff\x90"
_J2K_ENCODER = re.compile(rb"Created by OpenJPEG|Creator: JasPer|Kakadu-|Kdu-Layer-Info|OpenJPH")
_GZIP, _GZIP_EXTRA, _GZIP_NAME, _GZIP_COMMENT = b"\x1f\x8b\x08", 4, 8, 16
_ZSTD = b"\x28\xb5\x2f\xfd"


def whole_file_check(head: bytes) -> Callable[[bytes], None] | None:
    """What must see all of a file that starts so; None if a scan will do."""
    return next((check for start, check in _CHECKS if re.match(start, head, re.DOTALL)), None)


def check_head(head: bytes, name: str) -> None:
    """Refuse a format with room for metadata, also under one layer of compression."""
    marks.check_start(head)
    inner = _unpacked(head)
    if inner and head.startswith(_GZIP):
        has_own_name = head[10:].startswith(PurePath(name).stem.encode(errors="replace") + b"\0")
        if head[3] & (_GZIP_EXTRA | _GZIP_COMMENT) or (head[3] & _GZIP_NAME and not has_own_name):
            raise UnstrippableError("its gzip header holds an earlier file name or a comment")
    marks.check_start(inner)
    marks.check_marks(inner)
    if format_of_content(inner) not in (None, "npy") or whole_file_check(inner) or _unpacked(inner):
        raise UnstrippableError("it is a compressed picture or archive; unpack it first")


def _unpacked(head: bytes) -> bytes:
    """The start of what a compressed file holds; nothing for any other file."""
    try:
        if head.startswith(_GZIP):
            return zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
        if head.startswith(b"BZh"):
            return bz2.BZ2Decompressor().decompress(head, HEAD_BYTES)
        if head.startswith(b"\xfd7zXZ\0"):
            return lzma.LZMADecompressor().decompress(head, HEAD_BYTES)
        if head.startswith(_ZSTD):
            return _first_zstd_block(head)
    except (zlib.error, lzma.LZMAError, OSError, RuntimeError, IndexError):
        pass  # it only started like one
    return b""


def _first_zstd_block(head: bytes) -> bytes:
    """imagecodecs unpacks only whole frames, so the block is made the last of a new one."""
    import imagecodecs

    flags = head[4]
    has_window = not flags & 0x20
    start = 5 + has_window + (0, 1, 2, 4)[flags & 3] + (not has_window, 2, 4, 8)[flags >> 6]
    header = int.from_bytes(head[start : start + 3], "little")
    size = 1 if header >> 1 & 3 == 1 else header >> 3  # a run is stored as one byte
    block = (header | 1).to_bytes(3, "little") + head[start + 3 :][:size]
    return bytes(imagecodecs.zstd_decode(_ZSTD + b"\0\x38" + block, out=1 << 17))


def _check_heif(data: bytes) -> None:
    if avif.strip(data) != data:
        raise UnstrippableError("it is a HEIF picture with EXIF, XMP, a thumbnail or other notes")


def _check_boxed_jpeg(data: bytes) -> None:
    """JPEG 2000 and JPEG XL."""
    for box in boxes.walk(data, 0, len(data)):
        if box.name not in _BARE_BOXES:
            name = box.name.decode("latin-1").strip()
            raise UnstrippableError(f"it is a JPEG 2000 or JPEG XL picture with a {name!r} box")
        if box.name == b"jp2c":
            _check_j2k_comments(data[box.start : box.end])
    if trailing := data[box.end :].strip(b"\0"):
        raise UnstrippableError(f"{len(trailing):,} bytes of other data follow the picture")


def _check_j2k_comments(stream: bytes) -> None:
    position = 2
    while (marker := stream[position : position + 2]) not in (_J2K_TILE, b""):
        if marker == _J2K_COMMENT and not _J2K_ENCODER.match(stream, position + 6):
            raise UnstrippableError("it is a JPEG 2000 picture with a comment")
        position += 2 + int.from_bytes(stream[position + 2 : position + 4])
    marks.check_marks(stream)


def _check_container(data: bytes) -> None:
    try:
        sections = read_container(data)
        description = Description.from_bytes(bytes(sections.get(Section.SOURCE, b"\0")))
        is_bare = Section.PIXELS in sections and stripped(description) == description
    except (DamagedFileError, NewerFormatError):
        is_bare = False
    if not is_bare or Section.SEGMENTS in sections:
        raise UnstrippableError("it is an imgcomp file that may hold some; decode it first")


def _check_npz(data: bytes) -> None:
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    if archive.comment or any(one.comment or not one.filename.endswith(".npy") for one in members):
        raise UnstrippableError("it is an archive of more than arrays")
    marks.check_marks(data)


_CHECKS = (
    (rb"....ftyp(?:hei[cxms]|mif1)", _check_heif),
    (rb"\0\0\0\x0c(?:jP  |JXL )\r\n\x87\n", _check_boxed_jpeg),
    (_J2K_START, _check_j2k_comments),
    # Sections go by falling tag. Chunks of the Zarr codec, and so shards, have only the lowest two.
    (rb"\x8dI[\x01\x02][\x03\x04\x41-\x4f\x83\x84]", _check_container),
    (rb"PK\x03\x04.{26}[^\0]{1,200}?\.npy", _check_npz),
)
