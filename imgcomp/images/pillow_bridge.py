"""Pages to and from Pillow's images.

Readers build a format's own Pillow class. `Image.open` would apply Pillow's process-wide limit on
pixels, where ours is the one that counts.
"""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageSequence

from imgcomp.images.metadata import EXIF_PREFIX, Metadata


def to_page(image: Image.Image) -> np.ndarray:
    page = np.array(image)
    return page.astype(np.uint8) if page.dtype == bool else page


def frames_in_mode(animation: Image.Image, mode: str) -> Iterator[np.ndarray]:
    """Each frame as it is shown: drawn over those before it."""
    return (to_page(frame.convert(mode)) for frame in ImageSequence.Iterator(animation))


def to_image(page: np.ndarray) -> Image.Image:
    return Image.fromarray(page[..., 0] if page.shape[2] == 1 else page)


def save(
    file: BinaryIO, image: Image.Image, format: str, metadata: Metadata, **options: Any
) -> None:
    exif = metadata.exif and EXIF_PREFIX + metadata.exif
    # Given a real file, Pillow writes to its descriptor, behind the back of any wrapper.
    encoded = io.BytesIO()
    image.save(encoded, format, icc_profile=metadata.icc, exif=exif, xmp=metadata.xmp, **options)
    file.write(encoded.getbuffer())
