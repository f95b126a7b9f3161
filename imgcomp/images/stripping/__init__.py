"""Removing private metadata, as docs/privacy.md describes.

What stays is listed, and all else goes, so that no unknown tag or segment gets through.
"""

from imgcomp.images.stripping.files import strip_file, strip_stream
from imgcomp.images.stripping.records import holds_essentials, stripped

__all__ = ["holds_essentials", "strip_file", "strip_stream", "stripped"]
