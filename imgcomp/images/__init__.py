"""Files to pixels and metadata, and back, as docs/images.md describes."""

from imgcomp.images.description import Description
from imgcomp.images.dispatch import open_image, read_array, write_image
from imgcomp.images.extensions import default_extension, format_of_extension, is_image_name
from imgcomp.images.source import Codes, ForeignFormatError, NotAnImageError, SourceImage

__all__ = [
    "Codes",
    "Description",
    "ForeignFormatError",
    "NotAnImageError",
    "SourceImage",
    "default_extension",
    "format_of_extension",
    "is_image_name",
    "open_image",
    "read_array",
    "write_image",
]
