"""GIF: the frames as they are, with their timing, looping and colour profile."""

from imgcomp.images.source import damaged

_APPLICATIONS = (b"NETSCAPE2.0", b"ANIMEXTS1.0", b"ICCRGBG1")
_KEPT = (b",", b"\0", b"!\xf9", *(b"!\xff\x0b" + name for name in _APPLICATIONS))


def strip(data: bytes) -> bytes:
    position = 13 + _table_bytes(data[10])
    pieces = [data[:position]]
    while (kind := data[position : position + 1]) not in (b";", b""):
        start = position
        if kind == b",":
            position = _after_pieces(data, start + 11 + _table_bytes(data[start + 9]))
        elif kind == b"!":
            position = _after_pieces(data, start + 2)
        elif kind == b"\0":
            position += 1
        else:
            raise damaged("gif", "it has a block of no known kind")
        if data.startswith(_KEPT, start):
            pieces.append(data[start:position])
    return b"".join([*pieces, kind])


def _table_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def _after_pieces(data: bytes, position: int) -> int:
    while size := data[position]:
        position += 1 + size
    return position + 1
