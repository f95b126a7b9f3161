"""JPEG: the first picture's tables and scans as they are, with what says how to show them."""

from imgcomp.images.jpeg_stream import read_frame, read_segments
from imgcomp.images.metadata import EXIF_PREFIX, Metadata
from imgcomp.images.stripping.description import appearance
from imgcomp.images.stripping.refusal import UnstrippableError

_START, _END = b"\xff\xd8", b"\xff\xd9"
_CODING = range(0xC0, 0xE0)  # frames, tables and scans
_NOTES = (*range(0xE0, 0xF0), 0xFE)  # application segments and comments
_SCAN, _APP0, _APP1, _APP2, _APP14 = 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_JFIF_BYTES, _ADOBE_BYTES = 14, 12


def strip(data: bytes, *, tables_only: bool = False) -> bytes:
    segments, end = read_segments(data)
    if not tables_only:
        read_frame(segments)  # raw samples may start like a JPEG, and must not be taken for one
    blocks = [content for marker, content, _ in segments if marker == _APP1]
    exif, xmp = (
        b"".join(block.removeprefix(prefix) for block in blocks if block.startswith(prefix))
        for prefix in (EXIF_PREFIX, _XMP_PREFIX)
    )
    shown = appearance(Metadata(exif=exif, xmp=xmp))
    replacements = {EXIF_PREFIX: shown.exif, _XMP_PREFIX: shown.xmp}
    pieces = [_START]
    for marker, content, following in segments:
        if marker in _NOTES:
            if not (content := _kept_note(marker, content, replacements)):
                continue
        elif marker not in _CODING:
            raise UnstrippableError(f"it is a kind of JPEG with the unknown marker {marker:#x}")
        pieces += [bytes([0xFF, marker]), (len(content) + 2).to_bytes(2), content]
        if marker == _SCAN or not bytes(following).strip(b"\xff"):  # fill bytes may follow any
            pieces.append(bytes(following))
    return b"".join([*pieces, _END if data.endswith(_END, 0, end) else b""])


def _kept_note(marker: int, content: bytes, replacements: dict[bytes, bytes]) -> bytes:
    """What stays of the segment. The first of EXIF and of XMP use up their `replacements`."""
    if marker == _APP0 and content.startswith(b"JFIF\0") and len(content) >= _JFIF_BYTES:
        return content[: _JFIF_BYTES - 2] + bytes(2)  # a thumbnail of no size
    if marker == _APP2 and content.startswith(b"ICC_PROFILE\0"):
        return content
    if marker == _APP14 and content.startswith(b"Adobe"):
        return content[:_ADOBE_BYTES]
    for prefix, block in replacements.items():
        if marker == _APP1 and block and content.startswith(prefix):
            return prefix + replacements.pop(prefix)
    return b""
