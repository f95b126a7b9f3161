"""Keep a picture's colours when it moves to a format that describes them in another way."""

import io
import struct
from dataclasses import replace
from typing import Any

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
_SPACE, _DATE = slice(16, 20), slice(24, 36)  # in a profile's header
_GREY, _RGB, _CMYK = b"GRAY", b"RGB ", b"CMYK"
_FIXED_DATE = struct.pack(">6H", 2000, 1, 1, 0, 0, 0)
_POINT_TOLERANCE, _LEVEL_TOLERANCE = 500, 3


def with_colours_for(format: str, description: Description, is_grey: bool) -> Description:
    """With a profile that suits the image, or raise if its colours would be lost.

    For other formats than PNG, PNG's gamma and chromaticities become a profile.
    """
    metadata, is_grey = Metadata.of(description), is_grey and format != "webp"  # WebP has no grey
    profile = _suited(metadata.icc, is_grey)
    if format != "png":
        profile = profile or _profile_from_chunks(description, is_grey)
        if description.first(b"cICP") not in (b"", _SRGB_CODES) or not (
            format in _WITH_PROFILE or (_is_srgb(profile) if profile else not metadata.is_adobe_rgb)
        ):
            raise OutputError(
                f"{format.upper()} cannot hold this image's colour space, which is not sRGB; "
                "choose PNG"
            )
    if profile == metadata.icc:
        return description
    others = (record for record in description.records if record[0] != b"iCCP")
    return replace(description, records=(*Metadata(profile).to_records(), *others))


def _suited(profile: bytes, is_grey: bool) -> bytes:
    """A grey image needs a grey profile, and a colour image an RGB one: this one's tone curve.

    JPEG files often have the wrong kind, which PNG forbids.
    """
    space = profile[_SPACE]
    if space == _CMYK:  # which says nothing of these samples
        return b""
    if space != (_RGB if is_grey else _GREY):
        return profile
    ramp = np.linspace(0, 65535, 1024).round().astype(np.uint16)[None]
    try:
        curve = imagecodecs.cms_transform(
            np.dstack([ramp] * 3) if is_grey else ramp,
            profile,
            _new_profile(True, _SRGB_POINTS, gamma=1.0),
            colorspace="rgb" if is_grey else "gray",
            outcolorspace="gray",
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,
        )
    except imagecodecs.CmsError:  # nor can a viewer use it
        return b""
    return _new_profile(is_grey, _SRGB_POINTS, transferfunction=curve.ravel())


def _new_profile(is_grey: bool, points: tuple[int, ...], **tone_curve: Any) -> bytes:
    xy = np.reshape(points, (4, 2)) / _UNIT
    white, *primaries = np.column_stack([xy, np.ones(4)]).tolist()
    profile = bytearray(
        imagecodecs.cms_profile(
            "gray" if is_grey else "rgb",
            whitepoint=white,
            primaries=None if is_grey else np.ravel(primaries).tolist(),
            **tone_curve,
        )
    )
    profile[_DATE] = _FIXED_DATE  # so that decoding twice gives the same file
    return bytes(profile)


def _profile_from_chunks(description: Description, is_grey: bool) -> bytes:
    gamma = _unless_standard(description.first(b"gAMA"), _SRGB_GAMMA)
    points = _unless_standard(description.first(b"cHRM"), _SRGB_POINTS)
    if description.first(b"sRGB") or not (gamma or points):
        return b""
    try:
        return _new_profile(
            is_grey, points or _SRGB_POINTS, gamma=_UNIT / (gamma or _SRGB_GAMMA)[0]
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
    chart = Image.fromarray(levels[None] if profile[_SPACE] == _GREY else colours)
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        seen = ImageCms.profileToProfile(
            chart, source, ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        return False
    return np.abs(np.asarray(seen, int) - chart.convert("RGB")).max() <= _LEVEL_TOLERANCE
