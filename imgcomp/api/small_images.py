"""Decode small images without opening their containers, once one like them has been opened."""

import zlib
from typing import Any

import numpy as np

from imgcomp.api.container import Container, Decoding
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.protocol import SMALL_BYTES, SMALL_SIDE
from imgcomp.formats.container import CHECKSUM_BYTES, Section, Sections
from imgcomp.formats.fields import varint
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.model import Model
from imgcomp.formats.tiles import is_tiled
from imgcomp.pipeline.registry import coder_for
from imgcomp.pipeline.shortcuts import Finish, Shortcuts, is_small

_OF_AN_ARRAY = {Section.PIXELS, Section.SOURCE}  # a file's fingerprint makes each header another
_OF_A_FILE = {*_OF_AN_ARRAY, Section.FINGERPRINT}
_INTACT = zlib.crc32(bytes(CHECKSUM_BYTES))  # the CRC-32 of anything followed by its own
_WITHOUT_MODEL = Shortcuts()


def learned(
    shortcuts: Shortcuts,
    data: bytes,
    container: Container,
    how: Decoding,
    finish: Finish | None = None,
) -> Any:
    """`data` ends with the container's pixels. Decodes them, if a shortcut can."""
    layout = container.layout
    if layout is None or not is_small(layout) or is_tiled(container.sections[Section.PIXELS]):
        return None
    if not layout.has_usual_axes:
        return None
    layout.check_limit(how.max_pixels)
    model = container.model(how.model)
    coder = coder_for(model) if model and model.is_lossy else None
    exact = ExactCoder(None if coder else model)
    return shortcuts.learn(data, container.tiles[0] or b"", layout, coder, exact, finish)


def decode_bytes(data: bytes, how: Decoding) -> np.ndarray:
    """The pixels of a whole container."""
    if len(data) > SMALL_BYTES:
        return Container.from_bytes(data).array(how)
    shortcuts = _WITHOUT_MODEL if how.model is None else how.model.derived(_new_shortcuts)
    front, pixels = data[:-CHECKSUM_BYTES], None
    if how.max_pixels >= SMALL_SIDE**2 and zlib.crc32(data) == _INTACT:
        pixels = shortcuts.decode(front)
    if pixels is not None:
        return pixels
    container = Container.from_bytes(data)
    last = bytes(container.sections.get(Section.PIXELS, b""))
    if container.sections.keys() <= _OF_AN_ARRAY and front.endswith(last):
        pixels = learned(shortcuts, front, container, how)
    return container.array(how) if pixels is None else pixels


class Lookalikes:
    """Small files that differ only in their pixels, so that one's container can speak for all."""

    def __init__(self) -> None:
        self._shortcuts = Shortcuts()

    def decode(self, sections: Sections) -> tuple[Container, np.ndarray] | None:
        """The container of the first file like this one, and this one's (H, W, C) pixels."""
        data = _headers_and_pixels(sections)
        return self._shortcuts.decode(data) if data else None

    def learn(self, container: Container, how: Decoding) -> None:
        if data := _headers_and_pixels(container.sections):
            learned(self._shortcuts, data, container, how, lambda page: (container, page))


def _headers_and_pixels(sections: Sections) -> bytes | None:
    if sections.keys() != _OF_A_FILE or len(pixels := sections[Section.PIXELS]) > SMALL_BYTES:
        return None
    source = bytes(sections[Section.SOURCE])
    own_name = Fingerprint.from_bytes(bytes(sections[Section.FINGERPRINT])).own_name
    return varint(2 * len(source) + own_name) + source + bytes(pixels)


def _new_shortcuts(model: Model) -> Shortcuts:
    return Shortcuts()
