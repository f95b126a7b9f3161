"""Which TIFF and EXIF tags stay, and how much of each."""

import io
import struct
from collections.abc import Callable
from itertools import islice

import imgcomp.images.tiff_directory as tags
from imgcomp.images.metadata import SAMPLE_TAGS, STORAGE_TAGS, Metadata
from imgcomp.images.stripping.texts import kept_description, kept_gdal_metadata, kept_xmp
from imgcomp.images.tiff_directory import Dialect, Directory, Field

_DESCRIPTION, _XMP, _GDAL_METADATA, _IMAGEJ_SIZES, _IMAGEJ_BLOCKS = 270, 700, 42112, 50838, 50839
_COLOUR_SPACE, _INTEROPERABILITY_INDEX = 40961, 1  # by which cameras mark Adobe RGB
_COLOUR = {tags.ORIENTATION, 290, 291, 301, 318, 319, 342, 34675, _COLOUR_SPACE, 42240}
_STRUCTURE = {254, 255, 297, 336, 346, 32995, 32996} | STORAGE_TAGS - {288, 289}
_SCALE = {282, 283, 286, 287, 296}  # resolution and position
_GEOREFERENCING = {33550, 33920, 33922, 34264, 34735, 34736, 34737, 50844}
_MEANING = SAMPLE_TAGS | _STRUCTURE | _SCALE | _GEOREFERENCING
_IMAGEJ_KINDS = (b"luts", b"rang")  # each channel's colours and display range

# What stays of a tag, given its code, its field, the file's dialect, its directory, and the tag
# that leads to that directory.
Rule = Callable[[int, Field, Dialect, Directory, int | None], Field | None]


def kept_directory(
    rule: Rule, dialect: Dialect, directory: Directory, parent: int | None = None
) -> Directory:
    kept: Directory = {}
    for code, field in directory.items():
        if isinstance(field, dict):
            if inner := kept_directory(rule, dialect, field, code):
                kept[code] = inner
        elif rest := rule(code, field, dialect, directory, parent):
            kept[code] = rest
    return kept


def appearance_field(
    code: int, field: Field, dialect: Dialect, directory: Directory, parent: int | None
) -> Field | None:
    """The rule for EXIF: orientation and colour, unless they only say upright or sRGB."""
    if (parent, code) == (tags.INTEROPERABILITY, _INTEROPERABILITY_INDEX):
        return None if field == Field(tags.ASCII, b"R98\0") else field
    if code in (tags.ORIENTATION, _COLOUR_SPACE) and field == dialect.field(tags.SHORT, 1):
        return None
    return field if code in _COLOUR and parent in (None, tags.EXIF) else None


def samples_field(
    code: int, field: Field, dialect: Dialect, directory: Directory, parent: int | None
) -> Field | None:
    """The rule by which release 0.1.0 stripped a TIFF page."""
    if code in SAMPLE_TAGS and parent in (None, tags.EXIF):
        return field
    return appearance_field(code, field, dialect, directory, parent)


def kept_field(
    code: int, field: Field, dialect: Dialect, directory: Directory, parent: int | None
) -> Field | None:
    """The rule for a TIFF page: also its storage, axes, scale and place on Earth."""
    if parent is None and code in _MEANING:
        return field
    if parent is not None or code in _COLOUR:
        return appearance_field(code, field, dialect, directory, parent)
    value = b""
    if code in (_DESCRIPTION, _GDAL_METADATA):
        keep = kept_description if code == _DESCRIPTION else kept_gdal_metadata
        text = keep(field.value.partition(b"\0")[0])
        value = text and text + b"\0"
    elif code == _XMP and tags.ORIENTATION not in directory:
        value = kept_xmp(Metadata(xmp=field.value).orientation)
    elif code in (_IMAGEJ_SIZES, _IMAGEJ_BLOCKS) and (blocks := _imagej_blocks(dialect, directory)):
        if code == _IMAGEJ_SIZES:
            return dialect.field(tags.LONG, *map(len, blocks))
        value = b"".join(blocks)
    return Field(field.type, value) if value and tags.ITEM_BYTES[field.type] == 1 else None


def _imagej_blocks(dialect: Dialect, directory: Directory) -> list[bytes]:
    """ImageJ's header, which counts the blocks of each kind, and the blocks that stay."""
    field = directory.get(_IMAGEJ_BLOCKS)
    sizes = dialect.numbers(directory.get(_IMAGEJ_SIZES))
    if (
        not isinstance(field, Field)
        or not sizes
        or sizes[0] % 8 != 4
        or sum(sizes) > len(field.value)
    ):
        return []
    blocks = map(io.BytesIO(field.value).read, sizes)
    header, kept = next(blocks), []
    kept_header = header[:4]
    for kind, count in struct.iter_unpack(dialect.order + "II", header[4:]):
        own = list(islice(blocks, count))
        if kind.to_bytes(4) in _IMAGEJ_KINDS:
            kept_header += struct.pack(dialect.order + "II", kind, len(own))
            kept += own
    return [kept_header, *kept] if kept else []
