"""A block of bytes that survives one burst of damage.

The block is followed by its CRC-32, and then by the exclusive or of all that, cut into rows of a
given width. A burst no longer than half a row is the only thing that the parity then differs by,
which leaves just its row to find.
"""

import zlib

import numpy as np

from imgcomp.formats.fields import Buffer

CHECKSUM_BYTES = 4
_INTACT = zlib.crc32(bytes(CHECKSUM_BYTES))  # the CRC-32 of anything followed by its own


def guarded(block: bytes, width: int) -> bytes:
    checked = block + zlib.crc32(block).to_bytes(CHECKSUM_BYTES, "little")
    return checked + _parity(checked, width).tobytes()


def unguarded(data: Buffer, width: int) -> tuple[Buffer, bool | None]:
    """The block, and whether it was damaged: False, True and repaired, or None and not."""
    checked, parity = memoryview(data)[:-width], np.frombuffer(data[-width:], np.uint8)
    difference = _parity(checked, width) ^ parity
    if zlib.crc32(checked) == _INTACT:
        return checked[:-CHECKSUM_BYTES], bool(difference.any())
    repaired = _repaired(bytes(checked), difference)
    return (repaired or checked)[:-CHECKSUM_BYTES], True if repaired else None


def _parity(data: Buffer, width: int) -> np.ndarray:
    rows, rest = np.split(np.frombuffer(data, np.uint8), [len(data) // width * width])
    parity = np.bitwise_xor.reduce(rows.reshape(-1, width), axis=0)
    parity[: len(rest)] ^= rest
    return parity


def _repaired(checked: bytes, difference: np.ndarray) -> bytes | None:
    width, marks = len(difference), np.flatnonzero(difference)
    if not len(marks):
        return None
    gaps = np.diff(marks, prepend=marks[-1] - width)
    column = int(marks[gaps.argmax()])  # a burst starts after the longest undisturbed run
    burst = np.roll(difference, -column).tobytes().rstrip(b"\0")
    last = column + (len(checked) - len(burst) - column) // width * width
    # CRCs are linear, so each earlier row costs only one more row of zeros to try.
    wanted = zlib.crc32(checked) ^ _INTACT
    effect = _linear_crc(burst + bytes(len(checked) - last - len(burst)), 0)
    for start in range(last, -1, -width):
        if effect == wanted:
            repaired = np.frombuffer(checked, np.uint8).copy()
            repaired[start : start + len(burst)] ^= np.frombuffer(burst, np.uint8)
            return repaired.tobytes()
        effect = _linear_crc(bytes(width), effect)
    return None


def _linear_crc(data: bytes, state: int) -> int:
    return zlib.crc32(data, state ^ 0xFFFFFFFF) ^ 0xFFFFFFFF
