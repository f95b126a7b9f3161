"""Give a TIFF file's images other chunks, and keep every other byte and every offset right.

The same step empties a file for its container, and fills it again.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from imgcomp.errors import OutputError
from imgcomp.formats.blobs import Blob, LazyBytes, joined, sliceable
from imgcomp.images.source import damaged
from imgcomp.images.tiff_directory import ITEM_BYTES, LONG, LONG8
from imgcomp.images.tiff_rewriting.structure import POINTER_TAGS, Entry, Structure

_PLACEHOLDER_BYTES = 1
_CODE_AND_TYPE_BYTES = 4


class OutgrownError(OutputError):
    """An offset no longer fits in 32 bits."""


class Blocks(NamedTuple):
    """Where a store holds an image's new chunks, each with its margins. Empty ones are left out."""

    starts: np.ndarray
    sizes: np.ndarray


def hollowed(structure: Structure, numbers: Iterable[int], is_pinned: bool) -> Blob:
    """With zeros for the chunks of these images: one for each, or as many as it had if pinned."""
    blocks = {}
    for number in numbers:
        spans = structure.block_spans(structure.images[number])
        sizes = np.full(len(spans), _PLACEHOLDER_BYTES + 2 * structure.margin)
        sizes = spans[:, 1] - spans[:, 0] if is_pinned else sizes
        blocks[number] = Blocks(np.cumsum(sizes) - sizes, sizes)
    return relocated(structure, _zeros(len(structure.data)), blocks, is_pinned)


def relocated(
    structure: Structure, store: Blob, blocks: Mapping[int, Blocks], is_pinned: bool
) -> Blob:
    """`blocks` goes by the image's number. In a pinned file nothing but those chunks moves."""
    return _Relocation(structure, store, blocks, is_pinned).file()


def overlaps(holes: np.ndarray, others: np.ndarray) -> bool:
    """Whether any of the (n, 2) `holes` shares a byte with another, or with one of `others`."""
    starts, ends = holes[np.argsort(holes[:, 0])].T
    begun, ended = starts.searchsorted(others[:, 1]), ends.searchsorted(others[:, 0], "right")
    return bool((starts[1:] < ends[:-1]).any() or (begun > ended).any())


class _Relocation:
    """A hole is a run of old chunks with nothing between them."""

    def __init__(
        self, structure: Structure, store: Blob, blocks: Mapping[int, Blocks], is_pinned: bool
    ) -> None:
        self._structure, self._store, self._blocks = structure, sliceable(store), blocks
        images = structure.images
        old = np.concatenate([structure.block_spans(images[number]) for number in blocks])
        kept = [structure.block_spans(image) for n, image in enumerate(images) if n not in blocks]
        tag_spans = structure.tag_spans()
        if not len(old) or overlaps(old, np.concatenate([tag_spans, *kept])):
            raise damaged("tiff", "its strips or tiles overlap, or it has none")
        self._order = np.argsort(old[:, 0])
        old = old[self._order]
        self._starts, self._sizes = (
            np.concatenate(field)[self._order] for field in zip(*blocks.values(), strict=True)
        )
        self._firsts = np.flatnonzero(np.r_[True, old[1:, 0] > old[:-1, 1], True])  # of each hole
        self._holes = np.column_stack([old[self._firsts[:-1], 0], old[self._firsts[1:] - 1, 1]])
        self._positions = np.empty(len(old), np.int64)  # of the new blocks
        self._fillings: list[list[Blob]] = []  # of each hole
        self._shifts = np.zeros(len(self._holes) + 1, np.int64)  # of the bytes before each hole
        self._tail: list[Blob] = []
        self._patches: dict[int, bytes] = {}  # by old position
        self._size = self._pin() if is_pinned else self._close_up(tag_spans[:, 0])

    def file(self) -> Blob:
        self._patch_tables()
        self._patch_pointers()
        return joined(self._pieces())

    def _close_up(self, tag_starts: np.ndarray) -> int:
        """Let all that follows a hole move up to it, but keep tags on their word boundaries."""
        leads_to_tags = set((np.searchsorted(self._holes[:, 0], tag_starts) - 1).tolist())
        shift = 0
        for hole, (start, end) in enumerate(self._holes.tolist()):
            filling, size = self._lay(slice(*self._firsts[hole : hole + 2]), start + shift)
            shift += size - (end - start)
            padding = shift % 2 if hole in leads_to_tags else 0
            self._shifts[hole + 1] = shift = shift + padding
            self._fillings.append([*filling, bytes(padding)])
        return len(self._structure.data) + shift

    def _pin(self) -> int:
        """Fill each hole as far as its chunks fit. The rest go to the end of the file."""
        size, left_over = len(self._structure.data), []
        for hole, (start, end) in enumerate(self._holes.tolist()):
            first, stop = self._firsts[hole : hole + 2]
            if end == size:  # nothing follows
                filling, used = self._lay(slice(first, stop), start)
                self._fillings.append(filling)
                size = start + used
                break
            fit = first + np.searchsorted(np.cumsum(self._sizes[first:stop]), end - start, "right")
            filling, used = self._lay(slice(first, fit), start)
            self._fillings.append([*filling, _zeros(end - start - used)])
            left_over.append(slice(fit, stop))
        for blocks in left_over:
            filling, used = self._lay(blocks, size)
            self._tail += filling
            size += used
        return size

    def _lay(self, blocks: slice, position: int) -> tuple[list[Blob], int]:
        """Put them end to end from `position` on. Return their bytes, and how many those are."""
        starts, sizes = self._starts[blocks], self._sizes[blocks]
        if not len(sizes):
            return [], 0
        self._positions[blocks] = position + np.cumsum(sizes) - sizes
        ends = starts + sizes
        is_apart = starts[1:] != ends[:-1]
        runs = starts[np.r_[True, is_apart]].tolist(), ends[np.r_[is_apart, True]].tolist()
        return [self._store[start:end] for start, end in zip(*runs, strict=True)], int(sizes.sum())

    def _moved(self, positions: np.ndarray) -> np.ndarray:
        return positions + self._shifts[np.searchsorted(self._holes[:, 1], positions, "right")]

    def _patch_tables(self) -> None:
        structure, margin = self._structure, self._structure.margin
        positions = np.empty_like(self._positions)
        positions[self._order] = self._positions
        edges = np.cumsum([len(blocks.sizes) for blocks in self._blocks.values()])
        placed = dict(zip(self._blocks, np.split(positions, edges[:-1]), strict=True))
        for number, image in enumerate(structure.images):
            entries = [image.find(code) for code in image.table_tags]
            offsets, sizes = map(structure.numbers, entries)
            is_present = structure.chunks(image)[1] > 0
            if number in placed:
                offsets[is_present] = placed[number] + margin
                sizes[is_present] = self._blocks[number].sizes - 2 * margin
            else:
                offsets[is_present] = self._moved(offsets[is_present])
            for entry, numbers in zip(entries, (offsets, sizes), strict=True):
                self._patch_value(entry, numbers)

    def _patch_pointers(self) -> None:
        structure, width = self._structure, self._structure.dialect.offset.size
        fields = {width: structure.first}
        fields |= {image.link_position: image.link for image in structure.images}
        for directory in structure.directories:
            for entry in directory.entries:
                if entry.code in POINTER_TAGS:
                    self._patch_value(entry, self._moved(structure.numbers(entry)))
                if not structure.is_inline(entry) and entry.position not in self._patches:
                    fields[entry.position + _CODE_AND_TYPE_BYTES + width] = entry.value_position
        targets = self._moved(np.fromiter(fields.values(), np.int64)).tolist()
        for (position, old), new in zip(fields.items(), targets, strict=True):
            if new != old:
                self._patches[position] = self._offset_bytes(new)

    def _patch_value(self, entry: Entry | None, numbers: np.ndarray) -> None:
        """In its place if it fits its type and is not another entry's too; else in a new one."""
        if entry is None or not len(numbers):
            return
        dialect, largest = self._structure.dialect, int(numbers.max())
        if largest >> 8 * ITEM_BYTES[entry.type] == 0:
            value = numbers.astype(f"{dialect.order}u{ITEM_BYTES[entry.type]}").tobytes()
            if self._patches.setdefault(entry.value_position, value) == value:
                return
        self._offset_bytes(largest)
        if not self._structure.is_inline(entry):  # stale numbers would pass for unknown data
            start, end = entry.value_span
            self._patches.setdefault(start, bytes(end - start))
        value = numbers.astype(f"{dialect.order}u{dialect.offset.size}").tobytes()
        if len(numbers) > 1:
            self._tail += [padding := bytes(self._size % 2), value]
            position = self._size + len(padding)
            self._size, value = position + len(value), self._offset_bytes(position)
        widest = LONG8 if dialect.is_big else LONG
        self._patches[entry.position] = dialect.entry.pack(entry.code, widest, entry.items, value)

    def _offset_bytes(self, position: int) -> bytes:
        offset = self._structure.dialect.offset
        if position >> 8 * offset.size:
            raise OutgrownError(
                "it would outgrow the 4 GB that a TIFF holds unless it is a BigTIFF"
            )
        return offset.pack(position)

    def _pieces(self) -> Iterator[Blob]:
        changes = [(at, at + len(patch), [patch]) for at, patch in self._patches.items()]
        changes += zip(*self._holes.T.tolist(), self._fillings, strict=True)
        position = 0
        for start, end, pieces in sorted(changes, key=lambda change: change[0]):
            if start < position:
                raise damaged("tiff", "its tags overlap")
            yield from (self._structure.data[position:start], *pieces)
            position = end
        yield from (self._structure.data[position:], *self._tail)


def _zeros(size: int) -> LazyBytes:
    return LazyBytes(lambda _, count: bytes(count), size)
