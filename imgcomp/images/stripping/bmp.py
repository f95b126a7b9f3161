"""BMP has no metadata, but other data may lie before and after its samples."""

import struct

from imgcomp.images.stripping.refusal import UnstrippableError

_FILE_HEADER_BYTES, _OS2_INFO_BYTES, _INFO_BYTES, _V5_INFO_BYTES = 14, 12, 40, 124
_RUNS, _MASK_BYTES, _JPEG_OR_PNG = (1, 2), {3: 12, 6: 16}, (4, 5)
_COLOUR_SPACE_AT, _PROFILE_AT = 70, 126


def strip(data: bytes) -> bytes:
    start, info_bytes, width, height, depth, compression, image_bytes, _ = _fields(data)
    if compression in _JPEG_OR_PNG:
        raise UnstrippableError("it is a BMP that wraps another image file")
    if start <= _FILE_HEADER_BYTES + info_bytes:  # it leaves out the palette; readers allow that
        start = _palette_end(data)
    end = start + abs(height) * ((width * depth + 31) // 32 * 4)
    if compression in _RUNS:
        end = start + image_bytes if image_bytes else len(data)
    bare = bytearray(without_gap(data[:start]) + data[start:end])
    space = data[_COLOUR_SPACE_AT : _COLOUR_SPACE_AT + 4][::-1]
    if info_bytes == _V5_INFO_BYTES and space == b"LINK":
        raise UnstrippableError("it names its colour profile by a path")
    if info_bytes == _V5_INFO_BYTES and space == b"MBED":
        offset, size = struct.unpack_from("<II", data, _PROFILE_AT)
        at = min(_FILE_HEADER_BYTES + offset, len(data))
        bare = bare.ljust(at, b"\0")
        bare[at : at + size] = data[at : at + size]
    if data[len(bare) :].strip(b"\0"):
        bare[2:6] = len(bare).to_bytes(4, "little")
    return bytes(bare)


def without_gap(head: bytes) -> bytes:
    """All that precedes the samples, with zeros after the headers and the palette."""
    return head[: _palette_end(head)].ljust(len(head), b"\0")


def _palette_end(head: bytes) -> int:
    _, info_bytes, _, _, depth, compression, _, colours = _fields(head)
    colours = colours or (1 << depth if depth <= 8 else 0)
    end = _FILE_HEADER_BYTES + info_bytes + colours * (3 if info_bytes == _OS2_INFO_BYTES else 4)
    return end + (_MASK_BYTES.get(compression, 0) if info_bytes == _INFO_BYTES else 0)


def _fields(head: bytes) -> tuple[int, ...]:
    """The samples' offset, the info header's size, width, height, depth, compression, the samples'
    size, and the palette's length."""
    if head[_FILE_HEADER_BYTES] == _OS2_INFO_BYTES:
        return *struct.unpack_from("<10xIIHH2xH", head), 0, 0, 0
    return struct.unpack_from("<10xIIii2xHII8xI", head)
