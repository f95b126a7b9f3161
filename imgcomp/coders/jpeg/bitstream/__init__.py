"""A JPEG's bytes as coefficients and an outline of all else, and back to the same bytes."""

from imgcomp.coders.jpeg.bitstream.headers import UnusableJpegError, find_stream, metadata_end
from imgcomp.coders.jpeg.bitstream.streams import Stream, from_outline, read_stream

__all__ = [
    "Stream",
    "UnusableJpegError",
    "find_stream",
    "from_outline",
    "metadata_end",
    "read_stream",
]
