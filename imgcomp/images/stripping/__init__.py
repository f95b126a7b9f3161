"""Removing private metadata, as docs/privacy.md describes.

What stays is listed, and all else goes, so that no unknown tag or segment gets through.
"""

from imgcomp.images.stripping.description import holds_essentials, stripped
from imgcomp.images.stripping.whole_file import strip_blob, strip_file, strip_stream

__all__ = ["holds_essentials", "strip_blob", "strip_file", "strip_stream", "stripped"]
