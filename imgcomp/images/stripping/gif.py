"""GIF: the frames as they are, with their timing, looping and colour profile."""

from imgcomp.images.gif import read_blocks

_IMAGE, _CONTROL, _TRAILER = b",", b"!\xf9", b";"
_APPLICATIONS = (b"NETSCAPE2.0", b"ANIMEXTS1.0", b"ICCRGBG1")
_KEPT = (_CONTROL, *(b"!\xff\x0b" + name for name in _APPLICATIONS))
_PLACE_BYTES = 9  # of an image's descriptor, before its flags


def strip(data: bytes) -> bytes:
    (screen, *blocks), frames, _ = read_blocks(data)
    pieces, remaining = [screen], iter(frames)
    for block in blocks:
        if block.startswith(_IMAGE):
            pieces.append(block[:_PLACE_BYTES] + next(remaining).rest)
        elif block.startswith(_KEPT):
            pieces.append(block)
    bare = b"".join(pieces)
    return data if bare == data else bare + _TRAILER  # some files end without one
