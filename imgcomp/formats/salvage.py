"""What is intact in a damaged container, or in a damaged member of a pack."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.blobs import CHUNK_BYTES, Blob
from imgcomp.formats.container import Section, is_as_stated, stated_checks, walk_sections
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.tiles import (
    FRAME_START,
    Head,
    TileWriter,
    frame_end,
    open_frame,
    read_front,
    read_index,
    read_tiles,
)

Found = Mapping[Any, Blob]  # the sections that a reader met, by tag and unchecked
_MOST_TILES = 1 << 22  # that a head is believed without its index


def salvage(found: Found, data: Blob) -> dict[Section, Blob] | None:
    """The sound sections; the tiles' head says if any were lost. None if there are no tiles.

    `data` ends where the pixel section should.
    """
    head, tiles = _find_tiles(found.get(Section.PIXELS, b""), data)
    if head is None:
        return None
    checks = stated_checks(found)
    kept = {tag: found[tag] for tag in Section if tag in found and is_as_stated(found, tag, checks)}
    has_all = {Section.CHECKS, Section.PIXELS} <= found.keys() and kept.keys() == checks.keys()
    has_losses = head.has_losses or not has_all or len(tiles) < head.grid.tile_count
    if Section.FINGERPRINT in found:
        with suppress(DamagedFileError):
            fingerprint = Fingerprint.from_bytes(bytes(found[Section.FINGERPRINT][:32]))
            if has_losses:  # so that it passes for no source's copy
                fingerprint = Fingerprint(fingerprint.own_name, 0, 0)
            kept[Section.FINGERPRINT] = fingerprint.to_bytes()
    writer = TileWriter(head.grid, is_indexed=True)
    writer.extend(bytes(tiles[n]) if n in tiles else None for n in range(head.grid.tile_count))
    return kept | {Section.PIXELS: writer.section(head._replace(has_losses=has_losses))}


def sections_found(data: Blob) -> dict[int, Blob]:
    """A container's, as far as their lengths lead."""
    found: dict[int, Blob] = {}
    with suppress(DamagedFileError):
        for tag, content in walk_sections(data):
            found.setdefault(tag, content)
    return found


def without_tiles(section: Blob) -> Blob:
    """A pixel section of the same shape and type, all of whose tiles are missing."""
    head = read_tiles(section).head
    writer = TileWriter(head.grid, is_indexed=True)
    writer.extend([None] * head.grid.tile_count)
    return writer.section(head._replace(has_losses=True))


def is_cut_short(section: Blob) -> bool:
    """Whether it is a pixel section whose frames follow each other until its bytes run out."""
    with suppress(DamagedFileError, NewerFormatError):
        head, frames = read_front(section)
        offset = 0
        for _ in range(head.grid.tile_count):
            if not (offset := frame_end(frames, offset) or 0) or offset >= len(frames):
                return offset > 0
    return False


def _find_tiles(section: Blob, data: Blob) -> tuple[Head | None, dict[int, Blob]]:
    """The head, from either of its copies, and the intact tiles by number."""
    head, frames, tiles = None, None, {}
    with suppress(DamagedFileError, NewerFormatError):
        head, frames = read_front(section)
    try:
        indexed = read_index(data)
    except DamagedFileError:
        if head is None or head.grid.tile_count > _MOST_TILES:
            return None, {}
    else:
        head = indexed.head
        for number in range(head.grid.tile_count):
            if (opened := open_frame(indexed.frame(number))) and opened[0] == number:
                tiles[number] = opened[1]
    if frames is not None and len(tiles) < head.grid.tile_count:  # bytes may have slipped
        tiles = dict(_scan(frames, head.grid.tile_count)) | tiles
    return head, tiles


def _scan(frames: Blob, count: int) -> Iterator[tuple[int, Blob]]:
    """Past damage, only a frame that another seems to follow is worth its checksum."""
    offset, is_expected = 0, True
    while offset < len(frames):
        end = frame_end(frames, offset) or 0
        is_likely = end and (is_expected or bytes(frames[end : end + 1]) in (FRAME_START, b""))
        opened = open_frame(frames[offset:end]) if is_likely and end <= len(frames) else None
        if opened and opened[0] < count:
            yield opened
            offset, is_expected = end, True
        else:
            offset, is_expected = _next_start(frames, offset + 1), False


def _next_start(frames: Blob, offset: int) -> int:
    size = 1 << 9  # in coded data a start is seldom farther; a long gap holds zeros
    while offset < len(frames):
        if (found := bytes(frames[offset : offset + size]).find(FRAME_START)) >= 0:
            return offset + found
        offset, size = offset + size, min(2 * size, CHUNK_BYTES)
    return offset
