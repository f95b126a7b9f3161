"""File extensions, and which format can hold which pixels."""

import os

import numpy as np

from imgcomp.formats.layout import Layout
from imgcomp.images.description import INK, Description

_EXTENSIONS = {
    "png": (".png", ".apng"),
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "tiff": (".tif", ".tiff", ".btf"),
    "webp": (".webp",),
    "avif": (".avif",),
    "bmp": (".bmp",),
    "gif": (".gif",),
    "pnm": (".pnm", ".pbm", ".pgm", ".ppm"),
    "pfm": (".pfm",),
    "npy": (".npy",),
    "dicom": (".dcm", ".dicom", ".ima"),
    "nifti": (".nii",),
    "nifti.gz": (".nii.gz",),
    "fits": (".fits", ".fts", ".fit"),
    "mrc": (".mrc", ".mrcs", ".ccp4", ".map", ".rec", ".st"),
}
# Other kinds of file have these too, so that only the content shows an image.
_AMBIGUOUS = {".ima", ".fit", ".map", ".rec", ".st"}
# Of slides and microscopes' stacks. Other files that start like a TIFF are cameras' raw files.
SPECIAL_TIFFS = {
    ".svs",
    ".ndpi",
    ".scn",
    ".bif",
    ".qptiff",
    ".ptif",
    ".lsm",
    ".stk",
    ".tf2",
    ".tf8",
}
_FORMATS = {extension: name for name, listed in _EXTENSIONS.items() for extension in listed}

# The channel counts and sample types of the formats that hold one page. TIFF and npy hold any.
_CAPACITY = {
    "png": ((1, 2, 3, 4), (np.uint8, np.uint16)),
    "jpeg": ((1, 3, 4), (np.uint8,)),
    "webp": ((1, 2, 3, 4), (np.uint8,)),
    "avif": ((1, 3, 4), (np.uint8,)),
    "bmp": ((1, 3, 4), (np.uint8,)),
    "gif": ((1,), (np.uint8,)),
    "pnm": ((1, 3), (np.uint8, np.uint16)),
    "pfm": ((1, 3), (np.float32,)),
}


_AXES_OF_IMAGES = ("YX", "YXC", "ZYX", "ZYXC")


def format_of_extension(extension: str) -> str | None:
    """The dot is optional, and case does not matter."""
    return _FORMATS.get("." + extension.lower().removeprefix("."))


def is_image_name(path: str | os.PathLike[str]) -> bool:
    """macOS keeps the attributes of `a.png` in `._a.png`, which is no image."""
    name = os.path.basename(path)  # noqa: PTH119
    extension = extension_of(name).lower()
    return extension in _FORMATS and extension not in _AMBIGUOUS and not name.startswith("._")


def extension_of(path: str) -> str:
    if (last := path[-len(".nii.gz") :]).lower() == ".nii.gz":
        return last
    return os.path.splitext(path)[1]  # noqa: PTH122  # making a Path would take four times as long


def can_hold(format: str, layout: Layout) -> bool:
    if format not in _CAPACITY:
        return True
    channel_counts, sample_types = _CAPACITY[format]
    return layout.pages == 1 and layout.channels in channel_counts and layout.dtype in sample_types


def usual_extension(format: str) -> str:
    return _EXTENSIONS[format][0]


def default_extension(description: Description | None, layout: Layout) -> str:
    """That of the source's format if it is lossless, else the first that fits: PNG, TIFF, npy."""
    if description and description.lossless_format:
        return usual_extension(description.format)
    if layout.axes not in _AXES_OF_IMAGES or (layout.dtype == bool and layout.channels > 1):
        return ".npy"
    if layout.dtype == bool and layout.pages == 1:
        return ".png"
    has_ink = description and description.first(INK)
    return ".png" if can_hold("png", layout) and not has_ink else ".tif"
