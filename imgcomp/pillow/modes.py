"""Pages and their description as Pillow's modes and `info`, and back."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from imgcomp.errors import ImageError, OptionError
from imgcomp.images.description import CMYK, DEPTH, INK, OTHER_INK, Description, Record
from imgcomp.images.metadata import EXIF_PREFIX, METRES_PER_UNIT, Metadata
from imgcomp.images.samples import palette_of, palette_record, stretch

METADATA_KEYS = ("icc_profile", "exif", "xmp", "dpi", "comment", "transparency")
_BYTE_MODES = ("L", "LA", "RGB", "RGBA")
_MODE_TYPES = {"I;16": np.uint16, "I": np.int32, "F": np.float32}
_GREY_MODES = {"bool": "1", "uint16": "I;16", "float16": "F", "float32": "F"}
_GREY_MODES |= dict.fromkeys(["int8", "int16", "int32"], "I")
_INCH = METRES_PER_UNIT["inch"]


class NoModeError(ImageError, OSError):
    """Pillow cannot hold the samples. Its users expect an OSError."""


def mode_of(dtype: np.dtype, channels: int, description: Description) -> str:
    ink = description.first(INK)
    if dtype.name in _GREY_MODES and channels == 1:
        return _GREY_MODES[dtype.name]
    if dtype != np.uint8 or channels > len(_BYTE_MODES) or ink == OTHER_INK:
        kind = "this kind of colour" if ink == OTHER_INK else f"{channels} channel(s) of {dtype}"
        raise NoModeError(
            f"Pillow has no mode for {kind}; imageio.v3.imread and imgcomp.decode read it whole"
        )
    if palette_of(description, channels) is not None:
        return "P"
    if description.depth == 1 and channels == 1:
        return "1"
    return "CMYK" if ink == CMYK and channels == 4 else _BYTE_MODES[channels - 1]


def image_in_mode(page: np.ndarray, mode: str) -> Image.Image:
    """Without the palette."""
    size = page.shape[1], page.shape[0]
    if mode in _MODE_TYPES:
        return Image.fromarray(page[..., 0].astype(_MODE_TYPES[mode]))
    raw_mode = "1;8" if mode == "1" else mode
    return Image.frombytes(mode, size, page.tobytes(), "raw", raw_mode)


def samples_of(image: Image.Image) -> np.ndarray:
    """As (H, W, C). The samples of mode I stay 32 bits wide."""
    if image.mode not in (*_BYTE_MODES, "1", "P", "CMYK", "F") and not image.mode.startswith("I"):
        raise NoModeError(f"cannot write mode {image.mode} as IMGC; convert it first")
    samples = np.asarray(image)
    if image.mode == "1":
        samples = np.where(samples, np.uint8(1), np.uint8(0))
    return np.atleast_3d(samples.astype(samples.dtype.newbyteorder("="), copy=False))


def info_of(description: Description, channels: int) -> dict[str, Any]:
    metadata = Metadata.of(description)
    found = {
        "icc_profile": metadata.icc,
        "exif": metadata.exif and EXIF_PREFIX + metadata.exif,
        "xmp": metadata.xmp,
        "dpi": tuple(count * _INCH for count in metadata.pixels_per_metre),
        "comment": b"\n".join(metadata.comments),
    }
    info: dict[str, Any] = {key: value for key, value in found.items() if value}
    key = description.first(b"tRNS")
    if key and palette_of(description, channels) is not None:
        info["transparency"] = key.index(0) if key.strip(b"\xff") == b"\0" else key
    elif channels in (1, 3) and len(key) == 2 * channels:
        factor = stretch(description.depth, has_palette=False)
        levels = tuple(level * factor for level in struct.unpack(f">{channels}H", key))
        levels = (255,) * channels if description.depth == 1 and any(levels) else levels
        info["transparency"] = levels if channels == 3 else levels[0]
    return info


def metadata_records(info: Mapping[str, Any]) -> list[Record]:
    def block(key: str) -> bytes:
        value = info.get(key) or b""
        if isinstance(value, Image.Exif):
            return value.tobytes()
        return value.encode() if isinstance(value, str) else bytes(memoryview(value))

    try:
        across, down = info.get("dpi") or (0, 0)
        return Metadata(
            block("icc_profile"),
            block("exif"),
            block("xmp"),
            comments=(block("comment"),) if info.get("comment") else (),
            pixels_per_metre=(float(across) / _INCH, float(down) / _INCH),
        ).to_records()
    except (TypeError, ValueError, OverflowError) as error:
        raise OptionError(f"the metadata is malformed: {error}") from error


def sample_records(image: Image.Image, transparency: Any) -> list[Record]:
    """What the samples mean."""
    if image.mode == "CMYK":
        return [(INK, CMYK)]
    if image.mode == "P":
        return _palette_records(image, transparency)
    records: list[Record] = [(DEPTH, b"\1")] if image.mode == "1" else []
    key = np.ravel([] if transparency is None else transparency)
    if len(key) == len(image.getbands()) and len(key) in (1, 3) and key.dtype.kind in "iu":
        records.append((b"tRNS", (key > 0 if image.mode == "1" else key).astype(">u2").tobytes()))
    return records


def _palette_records(image: Image.Image, transparency: Any) -> list[Record]:
    listed = np.reshape(image.getpalette("RGBA") or [], (-1, 4))
    entries = np.tile(np.array([0, 0, 0, 255], np.uint8), (256, 1))  # as Pillow shows the rest
    entries[: len(listed)] = listed
    if isinstance(transparency, bytes):
        entries[: len(transparency), 3] = list(transparency[:256])
    elif isinstance(transparency, int) and 0 <= transparency < 256:
        entries[transparency, 3] = 0
    entries = entries[: max(len(listed), int(np.asarray(image).max()) + 1)]
    alphas = entries[:, 3].tobytes().rstrip(b"\xff")
    return [palette_record(entries[:, :3]), *([(b"tRNS", alphas)] if alphas else [])]
