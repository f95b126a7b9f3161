"""AVIF, pictures and sequences, and HEIF, which is built the same way.

Boxes point into the file by offset, so nothing moves: what goes is overwritten with zeros, and
renamed to a type that readers skip.
"""

import io
from collections.abc import Iterator

from imgcomp.images.source import damaged
from imgcomp.images.stripping.boxes import Box, walk
from imgcomp.images.stripping.refusal import UnstrippableError

_PARENTS = {b"meta": 4, b"iprp": 0, b"ipco": 0, b"moov": 0, b"trak": 0, b"mdia": 0}  # bytes to skip
_DATED = {b"mvhd", b"tkhd", b"mdhd"}
_KEPT = {b"ftyp", b"mdat", b"hdlr", b"pitm", b"iloc", b"iinf", b"iref", b"idat", b"ipma", b"dinf"}
_KEPT |= {b"grpl", b"minf", b"edts", b"tref", b"ispe", b"pixi", b"av1C", b"hvcC", b"colr", b"auxC"}
_KEPT |= {b"irot", b"imir", b"pasp", b"clap", b"clli", b"mdcv", b"cclv", b"amve", b"a1op", b"a1lx"}
_KEPT |= {b"lsel", b"prem", b"rloc", b"reve", b"ndwt", *_PARENTS, *_DATED}
_PICTURES = {b"av01", b"hvc1", b"grid", b"iden", b"iovl", b"tmap", b"sato"}
_SKIPPED = b"free"

Extent = tuple[int, int]


def strip(data: bytes) -> bytes:
    top = list(walk(data, 0, len(data)))
    if not top or data.startswith((b"meta", b"mdat", b"moov"), top[-1].end + 4):
        raise damaged("avif")
    bare = bytearray(data[: top[-1].end])
    kept: list[Extent] = []
    gone: list[Extent] = []
    for box in _descend(data, top):
        if box.name == b"meta":
            _remove_items(data, bare, box, kept, gone)
        elif box.name in _DATED:  # a version, flags, then when it was made and changed
            _erase(bare, box.start + 4, box.start + (20 if data[box.start] else 12))
        elif box.name == b"hdlr" and not data.startswith((b"pict", b"auxv"), box.start + 8):
            raise UnstrippableError("it has a track of sound, video or metadata")
        elif box.name not in _KEPT:
            bare[box.position + 4 : box.position + 8] = _SKIPPED
            _erase(bare, box.start, box.end)
    if all(box.name != b"moov" for box in top):  # items are then all that the data is for
        gone += [(box.start, box.end) for box in top if box.name == b"mdat"]
    if sum(end - start for start, end in kept + gone) > 16 * len(data):
        raise damaged("avif", "its items overlap")
    for start, end in gone:
        _erase(bare, start, end)
    for start, end in kept:
        if end > len(bare):
            raise damaged("avif")
        bare[start:end] = data[start:end]
    return bytes(bare)


def _descend(data: bytes, top: list[Box]) -> Iterator[Box]:
    pending = list(top)
    while pending:
        yield (box := pending.pop())
        if box.name in _PARENTS:
            pending += walk(data, box.start + _PARENTS[box.name], box.end)


def _remove_items(
    data: bytes, bare: bytearray, meta: Box, kept: list[Extent], gone: list[Extent]
) -> None:
    """Rename the items that are no picture; sort every item's data into `kept` or `gone`."""
    boxes = {box.name: box for box in walk(data, meta.start + 4, meta.end)}
    if b"iinf" not in boxes:
        return
    thumbnails, pictures = _thumbnails(data, boxes.get(b"iref")), set()
    infos = boxes[b"iinf"]
    for entry in walk(data, infos.start + (8 if data[infos.start] else 6), infos.end):
        after_id = entry.start + (8 if data[entry.start] > 2 else 6)
        item, type_at = int.from_bytes(data[entry.start + 4 : after_id]), after_id + 2
        if data[type_at : type_at + 4] in _PICTURES and item not in thumbnails:
            pictures.add(item)
        elif type_at + 4 <= entry.end:
            bare[type_at : entry.end] = _SKIPPED.ljust(entry.end - type_at, b"\0")
    for item, extent in _extents(data, boxes[b"iloc"], boxes.get(b"idat")):
        (kept if item in pictures else gone).append(extent)


def _thumbnails(data: bytes, references: Box | None) -> set[int]:
    if references is None:
        return set()
    id_bytes = 4 if data[references.start] else 2
    listed = walk(data, references.start + 4, references.end)
    return {int.from_bytes(data[b.start : b.start + id_bytes]) for b in listed if b.name == b"thmb"}


def _extents(data: bytes, locations: Box, inline: Box | None) -> Iterator[tuple[int, Extent]]:
    """Each piece of each item's data. `inline` is the box that small items lie in."""
    fields = io.BytesIO(data[locations.start : locations.end])

    def number(size: int) -> int:
        if len(field := fields.read(size)) < size:
            raise damaged("avif")
        return int.from_bytes(field)

    version = number(4) >> 24
    offset_bytes, length_bytes = divmod(number(1), 16)
    base_bytes, index_bytes = divmod(number(1), 16)
    id_bytes = 4 if version == 2 else 2
    for _ in range(number(id_bytes)):
        item, method, other_file = number(id_bytes), number(2 if version else 0) & 15, number(2)
        if other_file or not length_bytes or method > (inline is not None):
            raise UnstrippableError("its items are located in a way that imgcomp does not follow")
        base = number(base_bytes) + (inline.start if inline and method else 0)
        for _ in range(number(2)):
            number(index_bytes if version else 0)
            start, length = base + number(offset_bytes), number(length_bytes)
            yield item, (start, start + length if length else len(data))


def _erase(data: bytearray, start: int, end: int) -> None:
    data[start:end] = bytes(len(data[start:end]))
