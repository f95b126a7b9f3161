"""Keep a picture's colours when it moves to a format that describes them in another way."""

import io
import struct
from dataclasses import replace

import imagecodecs
import numpy as np
from PIL import Image, ImageCms

from imgcomp.errors import OutputError
from imgcomp.images.description import Description
from imgcomp.images.metadata import Metadata

_WITH_PROFILE = ("jpeg", "tiff", "webp", "avif")
_UNIT = 100_000  # of the numbers in PNG's gAMA and cHRM
_SRGB_GAMMA = (45455,)
_SRGB_POINTS = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)  # white, red, green, blue
_SRGB_CODES = b"\1\x0d\0\1"
_POINT_TOLERANCE, _LEVEL_TOLERANCE = 500, 3


def with_colours_for(format: str, description: Description, is_grey: bool) -> Description:
    """Turn PNG's gamma and chromaticities into a profile; raise if the colours would be lost."""
    if format == "png":
        return description
    metadata = Metadata.of(description)
    profile = metadata.icc or _profile_from_chunks(description, is_grey and format != "webp")
    is_rgb_only = format == "webp" and profile[16:20] == b"GRAY"
    is_kept = format in _WITH_PROFILE and not is_rgb_only
    if description.first(b"cICP") not in (b"", _SRGB_CODES) or not (
        is_kept or (_is_srgb(profile) if profile else not metadata.is_adobe_rgb)
    ):
        raise OutputError(
            f"{format.upper()} cannot hold this image's colour space, which is not sRGB; choose PNG"
        )
    if profile == metadata.icc:
        return description
    return replace(description, records=(*Metadata(profile).to_records(), *description.records))


def _profile_from_chunks(description: Description, is_grey: bool) -> bytes:
    gamma = _unless_standard(description.first(b"gAMA"), _SRGB_GAMMA)
    points = _unless_standard(description.first(b"cHRM"), _SRGB_POINTS)
    if description.first(b"sRGB") or not (gamma or points):
        return b""
    xy = np.reshape(points or _SRGB_POINTS, (4, 2)) / _UNIT
    white, *primaries = np.column_stack([xy, np.ones(4)]).tolist()
    try:
        return imagecodecs.cms_profile(
            "gray" if is_grey else "rgb",
            whitepoint=white,
            primaries=None if is_grey else np.ravel(primaries).tolist(),
            gamma=_UNIT / (gamma or _SRGB_GAMMA)[0],
        )
    except imagecodecs.CmsError as error:
        raise OutputError("no profile can say this image's chromaticities; choose PNG") from error


def _unless_standard(content: bytes, standard: tuple[int, ...]) -> tuple[int, ...]:
    """A chunk's numbers; none if they are sRGB's, or so malformed that viewers ignore them."""
    if len(content) != 4 * len(standard):
        return ()
    numbers = struct.unpack(f">{len(standard)}I", content)
    is_standard = np.allclose(numbers, standard, rtol=0, atol=_POINT_TOLERANCE)
    return () if is_standard or not any(numbers) else numbers


def _is_srgb(profile: bytes) -> bool:
    """Judged by what it does to a chart of colours, since sRGB has many profiles."""
    levels = np.arange(0, 256, 51, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    chart = Image.fromarray(levels[None] if profile[16:20] == b"GRAY" else colours)
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        seen = ImageCms.profileToProfile(
            chart, source, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        return False
    return np.abs(np.asarray(seen, int) - chart.convert("RGB")).max() <= _LEVEL_TOLERANCE
