"""The TIFF section: which images of a hollow TIFF get chunks again, and from what samples.

docs/format-tiff.md specifies it.
"""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Self

from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.blobs import Blob, joined
from imgcomp.formats.fields import ByteReader, varint
from imgcomp.formats.model import ID_BYTES

MOST_GENERATIONS = 64  # of overviews, each predicted from the last
MOST_REDUCTION = 5  # times smaller, along each axis
_PAGES, _PLAIN, _PREDICTED = range(3)
_PINNED, _NEEDS_MODEL = 1, 2


class Filter(IntEnum):
    CORNER = 0  # the input that is nearest to an output's corner
    CENTRE = 1
    BOX = 2
    TRIANGLE = 3
    CUBIC = 4


class Reduction(NamedTuple):
    """One way to make an overview."""

    filter: Filter
    is_whole_factor: bool  # or else the overview spans just what its source spans
    rounds_down: bool

    @property
    def is_subsample(self) -> bool:
        return self.filter in (Filter.CORNER, Filter.CENTRE)

    def scale(self, length: int, source_length: int) -> tuple[int, int]:
        """How many inputs wide an output is, as a numerator and a denominator."""
        if self.is_whole_factor:
            return (2 * source_length + length) // (2 * length), 1
        return source_length, length

    def fits(self, shape: tuple[int, ...], source_shape: tuple[int, ...]) -> bool:
        for length, source_length in zip(shape[:2], source_shape[:2], strict=True):
            n, d = self.scale(length, source_length)
            is_covered = (length - 1) * n < source_length * d
            if not (is_covered and length <= source_length <= MOST_REDUCTION * length):
                return False
        return True


class CodedImage(NamedTuple):
    """`number` counts the file's images. Without `samples`, it takes the container's next pages."""

    number: int
    samples: Blob | None = None  # a container
    source: int | None = None  # the image from which `reduction` predicts it
    reduction: Reduction | None = None

    def pieces(self) -> Iterator[Blob]:
        kind = _PAGES if self.samples is None else _PREDICTED if self.reduction else _PLAIN
        yield varint(self.number << 2 | kind)
        if self.reduction and self.source is not None:
            filter, is_whole_factor, rounds_down = self.reduction
            yield varint(self.source) + bytes([filter << 2 | is_whole_factor << 1 | rounds_down])
        if self.samples is not None:
            yield from (varint(len(self.samples)), self.samples)

    @classmethod
    def take(cls, reader: ByteReader) -> Self:
        number, kind = divmod(reader.varint(), 4)
        source = reduction = None
        if kind == _PREDICTED:
            source, form = reader.varint(), reader.byte()
            if form >> 2 >= len(Filter):
                raise _newer()
            reduction = Reduction(Filter(form >> 2), bool(form & 2), bool(form & 1))
        elif kind > _PREDICTED:
            raise _newer()
        samples = None if kind == _PAGES else reader.take_blob(reader.varint())
        return cls(number, samples, source, reduction)


class TiffSection(NamedTuple):
    is_pinned: bool  # nothing but the chunks may move, since unknown data may hold offsets
    model_id: str | None  # that the images' own containers need from outside
    images: list[CodedImage]

    @property
    def numbers(self) -> list[int]:
        return [image.number for image in self.images]

    def to_blob(self) -> Blob:
        head = write_head(self.is_pinned, self.model_id, len(self.images))
        return joined([head, *(piece for image in self.images for piece in image.pieces())])

    @classmethod
    def from_bytes(cls, data: Blob) -> Self:
        reader = ByteReader(data)
        is_pinned, model_id = take_tiff_head(reader)
        images = [CodedImage.take(reader) for _ in range(reader.varint())]
        if not images or len({image.number for image in images}) < len(images):
            raise DamagedFileError("the file is damaged: it lists a TIFF's images wrongly")
        return cls(is_pinned, model_id, images)


def take_tiff_head(reader: ByteReader) -> tuple[bool, str | None]:
    """Whether the file is pinned, and the id of its images' model."""
    if (flags := reader.byte()) > _PINNED | _NEEDS_MODEL:
        raise _newer()
    return bool(flags & _PINNED), reader.take(ID_BYTES).hex() if flags & _NEEDS_MODEL else None


def write_head(is_pinned: bool, model_id: str | None, image_count: int) -> bytes:
    flags = _PINNED * is_pinned | _NEEDS_MODEL * bool(model_id)
    return bytes([flags]) + bytes.fromhex(model_id or "") + varint(image_count)


def _newer() -> NewerFormatError:
    return NewerFormatError("the file rebuilds a TIFF in an unknown way; upgrade imgcomp")
