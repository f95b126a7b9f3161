"""A file, byte for byte, as literal bytes, raw samples and JPEG streams."""

from imgcomp.pipeline.segments.section import (
    Segmented,
    around_other_pages,
    decode_segments,
    encode_segments,
)

__all__ = ["Segmented", "around_other_pages", "decode_segments", "encode_segments"]
