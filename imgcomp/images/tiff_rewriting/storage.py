"""How a TIFF image's samples are cut into chunks, and each chunk into bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import imagecodecs
import numpy as np

from imgcomp.formats.blobs import Buffer
from imgcomp.formats.layout import MAX_CHANNELS, Layout
from imgcomp.formats.page import Window
from imgcomp.images.samples import pack_rows, stretch
from imgcomp.images.tiff_rewriting.compression import CODECS, SPARE_BYTES, ChunkForm, RowCount
from imgcomp.images.tiff_rewriting.structure import (
    STRIP_TABLES,
    TILE_TABLES,
    PlacedDirectory,
    Structure,
)

_WHITE_IS_ZERO, _PALETTE, _YCBCR = 0, 3, 6
_DIFFERENCES, _FLOAT_DIFFERENCES = 2, 3
_PACKED_DEPTHS = (*range(1, 8), *range(9, 16))
_TYPES = {(1, depth): np.dtype(np.uint8 if depth < 8 else np.uint16) for depth in _PACKED_DEPTHS}
_TYPES |= {  # by SampleFormat and BitsPerSample
    (format, 8 * size): np.dtype(f"{kind}{size}")
    for format, kind, sizes in [
        (1, "u", (1, 2, 4, 8)),
        (2, "i", (1, 2, 4, 8)),
        (3, "f", (2, 4, 8)),
        (6, "c", (8, 16)),
    ]
    for size in sizes
}
_READ_TAGS = {*STRIP_TABLES, *TILE_TABLES, 256, 257, 258, 259, 262, 266, 277, 278, 284, 292, 293}
_READ_TAGS |= {317, 322, 323, 339, 32997, 32998}
SHORT_STRIP_ROWS = 1024  # so many may fill up a strip, however short the page


class Chunk(NamedTuple):
    """Its number, and the part of its page that it holds."""

    number: int
    rows: range
    columns: range
    channels: range


class ChunkGrid(NamedTuple):
    """Chunks are numbered by channel if those are apart, then by plane, row and column."""

    shape: tuple[int, int, int]
    chunk_shape: tuple[int, int, int]
    planes: int = 1  # a volume has several

    @property
    def counts(self) -> tuple[int, ...]:
        """Down, across, and through the channels."""
        return tuple(-(-n // size) for n, size in zip(self.shape, self.chunk_shape, strict=True))

    def chunks_under(self, window: Window, plane: int) -> Iterator[Chunk]:
        (height, width, _), (tall, wide, deep) = self.shape, self.chunk_shape
        (down, across, through), (rows, columns) = self.counts, window
        for row in range(rows.start // tall, -(-rows.stop // tall)):
            for column in range(columns.start // wide, -(-columns.stop // wide)):
                for band in range(through):
                    yield Chunk(
                        ((band * self.planes + plane) * down + row) * across + column,
                        range(row * tall, min(row * tall + tall, height)),
                        range(column * wide, min(column * wide + wide, width)),
                        range(band * deep, band * deep + deep),
                    )


@dataclass(frozen=True)
class Storage:
    """Of an image whose chunks can be written again without loss."""

    grid: ChunkGrid
    is_tiled: bool
    form: ChunkForm
    compression: int
    predictor: int
    photometric: int
    has_reversed_bits: bool
    is_mask: bool

    @classmethod
    def of(cls, structure: Structure, image: PlacedDirectory) -> Self | None:
        def every(code: int, *default: int) -> list[int]:
            return structure.numbers(image.find(code)).tolist() or list(default)

        def one(code: int, default: int = 0) -> int:
            """0 if the channels differ in it."""
            return found.pop() if len(found := set(every(code, default))) == 1 else 0

        telling = [entry for entry in image.entries if entry.code in _READ_TAGS]
        is_repeated = len({entry.code for entry in telling}) < len(telling)
        if is_repeated or not all(len(structure.numbers(entry)) for entry in telling):
            return None  # readers would differ on what it says
        height, width, channels, depth = one(257), one(256), one(277, 1), one(258, 1)
        compression, predictor, photometric = one(259, 1), one(317, 1), one(262)
        dtype, codec = _TYPES.get((one(339, 1), depth)), CODECS.get(compression)
        is_tiled = image.table_tags == TILE_TABLES
        rows = min(one(278, height), 2 * height + SHORT_STRIP_ROWS)
        tall, wide = (one(323), one(322)) if is_tiled else (rows, width)
        chunk_shape = tall, wide, 1 if one(284) == 2 else channels
        grid = ChunkGrid((height, width, channels), chunk_shape, one(32997, 1))
        if (
            dtype is None
            or codec is None
            or not all([*grid.shape, *chunk_shape, grid.planes])
            or channels > MAX_CHANNELS
            or one(32998, 1) != 1  # tiles that hold several planes
            or (photometric == _YCBCR and every(530, 2, 2) != [1, 1])
            or predictor not in _predictors(dtype, depth, codec.takes_predictor)
        ):
            return None
        down, across, through = grid.counts
        options = every(codec.options_tag) if codec.options_tag else []
        stored = np.dtype(structure.dialect.order + dtype.char)
        form = ChunkForm(wide, chunk_shape[2], depth, stored, tuple(options))
        if len(structure.chunks(image)[0]) != down * across * through * grid.planes:
            return None
        is_reversed, is_mask = one(266) == 2, bool(one(254) & 4)
        storage = cls(
            grid, is_tiled, form, compression, predictor, photometric, is_reversed, is_mask
        )
        return storage if codec.can_hold(form) else None

    @property
    def dtype(self) -> np.dtype:
        return self.form.dtype.newbyteorder("=")

    @property
    def kind(self) -> tuple[object, ...]:
        """What an image has in common with its overviews."""
        return self.dtype, self.form.depth, self.grid.shape[2], self.grid.planes, self.is_mask

    def check_limit(self, max_pixels: int) -> None:
        """A chunk is whole in memory."""
        tall, wide, deep = self.grid.chunk_shape
        rows = tall if self.is_tiled else min(tall, self.grid.shape[0])
        Layout((rows, wide, deep), np.dtype(np.uint8)).check_limit(max_pixels)

    def read(self, chunk: Buffer, number: int) -> np.ndarray:
        """(rows, width, channels) samples as arrays hold them. A last strip has fewer rows."""
        form, most_rows = self.form, self.grid.chunk_shape[0]
        rows_left = self.grid.shape[0] - number % self.grid.counts[0] * most_rows
        stated = most_rows if self.is_tiled else min(most_rows, rows_left)
        data: Any = (
            imagecodecs.bitorder_decode(bytes(chunk)) if self.has_reversed_bits else bytes(chunk)
        )
        data = CODECS[self.compression].decompress(data, form, RowCount(stated, most_rows))
        if len(data) > most_rows * form.row_bytes + SPARE_BYTES:
            raise ValueError("a strip or tile holds more than its tags say")
        count = min(len(data) // form.row_bytes, most_rows)
        rows = np.frombuffer(data, np.uint8, count * form.row_bytes)
        shape = count, form.width, form.channels
        if form.depth in _PACKED_DEPTHS:
            run = form.width * form.channels
            samples = imagecodecs.packints_decode(
                rows.tobytes(), self.dtype, form.depth, runlen=run
            )
            samples = samples.reshape(shape)
        elif self.predictor == _FLOAT_DIFFERENCES:
            samples = imagecodecs.floatpred_decode(rows.view(self.dtype).reshape(shape), axis=-2)
        else:
            samples = rows.view(form.dtype).reshape(shape).astype(self.dtype, copy=False)
        if self.predictor == _DIFFERENCES:
            samples = imagecodecs.delta_decode(_unsigned(samples), axis=-2).view(self.dtype)
        if self._is_inverted:
            samples = 2**form.depth - 1 - samples
        factor = stretch(form.depth, self.photometric == _PALETTE)
        return samples * factor if factor > 1 else samples

    def write(self, samples: np.ndarray, is_tight: bool) -> bytes:
        """Undo `read`. `is_tight` asks for a slower level, since the room is given."""
        form, (tall, wide, deep) = self.form, self.grid.chunk_shape
        if self._is_inverted:
            samples = 1 - np.minimum(samples, 1) if form.depth == 1 else 255 - samples
        whole = np.zeros((tall if self.is_tiled else len(samples), wide, deep), self.dtype)
        whole[: len(samples), : samples.shape[1]] = samples
        if self.predictor == _DIFFERENCES:
            whole = imagecodecs.delta_encode(_unsigned(whole), axis=-2).view(self.dtype)
        if form.depth in _PACKED_DEPTHS:
            stored = pack_rows(whole, form.depth, self.photometric == _PALETTE)
        elif self.predictor == _FLOAT_DIFFERENCES:
            stored = imagecodecs.floatpred_encode(whole, axis=-2)
        else:
            stored = whole.astype(form.dtype, copy=False)
        rows = stored.reshape(len(whole), -1).view(np.uint8)
        data = bytes(CODECS[self.compression].compress(rows, form, is_tight))
        return bytes(imagecodecs.bitorder_encode(data)) if self.has_reversed_bits else data

    @property
    def _is_inverted(self) -> bool:
        is_plain_grey = self.grid.shape[2] == 1 and self.dtype == np.uint8
        return self.photometric == _WHITE_IS_ZERO and is_plain_grey


def _predictors(dtype: np.dtype, depth: int, takes_predictor: bool) -> tuple[int, ...]:
    if not takes_predictor or depth in _PACKED_DEPTHS or dtype.kind == "c":
        return (1,)
    return (1, _DIFFERENCES, _FLOAT_DIFFERENCES) if dtype.kind == "f" else (1, _DIFFERENCES)


def _unsigned(samples: np.ndarray) -> np.ndarray:
    return samples.view(f"u{samples.itemsize}")
