"""Find the JPEG streams in a file, and code each that comes back the same and smaller."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from imgcomp.coders.jpeg.bitstream import (
    UnusableJpegError,
    find_stream,
    from_outline,
    metadata_end,
    read_stream,
)
from imgcomp.coders.jpeg.coefficients import decode_coefficients, encode_coefficients
from imgcomp.errors import DamagedFileError
from imgcomp.formats.blobs import consists_of
from imgcomp.formats.fields import Buffer
from imgcomp.formats.model import Model
from imgcomp.pipeline.segments.script import MAX_OUTLINE_BYTES, Coded, Segment


@dataclass
class StreamEncoder:
    model: Model | None
    effort: int
    threads: int
    max_pixels: int
    fallback_reason: str | None = None  # why the picture of a JPEG file is not coded

    def split(self, data: Buffer) -> Iterator[Segment]:
        """`data` as runs of other bytes, some of them empty, and coded streams."""
        view = memoryview(data).toreadonly()
        # Metadata is searched apart, so that a damaged thumbnail cannot run on into the picture.
        picture = metadata_end(view)
        yield from self._split(view[:picture], is_picture=False)
        yield from self._split(view[picture:], is_picture=picture > 0)

    def _split(self, data: memoryview, is_picture: bool) -> Iterator[Segment]:
        copied = position = 0
        while (start := find_stream(data, position)) is not None:
            try:
                coded, end = self._encode(data, start)
            except UnusableJpegError as error:
                if is_picture and position == 0:
                    self.fallback_reason = str(error)
                position = max(error.position, start + 1)
                continue
            if coded.beats_general_compression(data[start:end]):
                yield from (data[copied:start], coded)
                copied = end
            elif is_picture and position == 0:
                self.fallback_reason = "general compression is smaller than coding its picture"
            position = end
        yield data[copied:]

    def _encode(self, data: memoryview, start: int) -> tuple[Coded, int]:
        stream, end = read_stream(data, start, self.max_pixels, self.threads)
        outline = stream.outline()
        if len(outline) > MAX_OUTLINE_BYTES:
            raise UnusableJpegError("it is too irregular to describe", end)
        coefficients = encode_coefficients(
            stream.components(), self.model, self.effort, self.threads
        )
        try:
            # As the decoder will see it, but in the same memory.
            stream = replace(
                from_outline(outline, end - start, self.max_pixels),
                coefficients=stream.coefficients,
            )
            stream.coefficients.fill(0)
            decode_coefficients(coefficients, stream.components(), self.model, self.threads)
            is_proven = consists_of(data[start:end], stream.write(self.threads))
        except DamagedFileError:
            is_proven = False
        if not is_proven:
            raise UnusableJpegError(
                "its codes are irregular, and would not come back the same", end
            )
        return Coded(outline, coefficients), end


def decode_stream(
    coded: Coded, model: Model | None, threads: int, max_bytes: int, max_pixels: int
) -> Iterator[Buffer]:
    stream = from_outline(coded.outline, max_bytes, max_pixels)
    decode_coefficients(coded.part, stream.components(), model, threads)
    yield from stream.write(threads)
