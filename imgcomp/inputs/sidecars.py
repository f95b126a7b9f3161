"""Files that belong to an image by their names: world files, labels, GDAL's `.aux.xml`."""

# Paths stay strings here: a million Path objects are slow to make.
# ruff: noqa: PTH116, PTH120, PTH123, PTH208

import math
import os
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from imgcomp.errors import Error
from imgcomp.formats.names import base_name, is_reserved_name
from imgcomp.images.extensions import extension_of, format_of_extension, is_image_name
from imgcomp.images.source import GDAL_CLASSES
from imgcomp.inputs.holder import Stamp
from imgcomp.inputs.item import Input, shared_reader

_NODATA = re.compile(rb"<NoDataValue[^>]*>([^<]*)|<MDI key=.NODATA(?:_VALUES)?.>([^<]*)")
_GDAL_PLACES = re.compile(rb"<GeoTransform|<GCPList|<GeodataXform|domain=.(?:RPC|GEOLOCATION)")
_MAP_SUFFIXES = ".wld", ".tab", ".map", ".aux", ".rpb", "_rpc.txt"
_MOST_BYTES = 1 << 26
_GDAL_SUFFIXES, _PAIR_SUFFIXES = (".aux.xml", ".AUX.XML"), {".img": ".hdr", ".IMG": ".HDR"}
_READ_ENDINGS = ("w", ".aux.xml", ".hdr", *_MAP_SUFFIXES)
_PAIR_STARTS = tuple(struct.pack(f"{order}I", size) for size in (348, 540) for order in "<>")


def may_be_renamed(name: str) -> bool:
    """By loss, after which such a file decodes to another format."""
    return format_of_extension(extension_of(name)) in ("jpeg", "webp", "avif")


def has_sidecar(item: Input) -> bool:
    """Whether `a.jpg` has a neighbour such as `a.jgw` or `a.jpg.json`, which is not an image."""
    if item.entry is not None:
        return item.entry.store.has_sidecar(item.entry)
    if item.member is not None:
        name = item.member.reader.names[item.member.number]
        found = _stems_in_pack(item.member.pack, item.member.stamp)
    else:
        folder, name = os.path.dirname(item.path) or ".", base_name(item.path)
        try:
            found = _stems_in_folder(folder, (status := os.stat(folder)).st_ino, status.st_mtime_ns)
        except OSError:  # a folder that cannot be listed may hold one
            return True
    return stem_of(name) in found


def nodata_values(item: Input) -> set[float]:
    """What GDAL's sidecar declares, for any band. NaN and infinities always stay as they are."""
    values = set()
    for found in _NODATA.finditer(_gdal_sidecar(item)):
        for word in (found[1] or found[2] or b"").split():
            with suppress(ValueError):
                if math.isfinite(value := float(word)):
                    values.add(value)
    return values


def declares_classes(item: Input) -> bool:
    """GDAL keeps a GeoTIFF's category names and attribute table in its sidecar."""
    return bool(GDAL_CLASSES.search(_gdal_sidecar(item).decode(errors="replace")))


def has_map_sidecar(item: Input) -> bool:
    """Whether a world file, or the like, gives places on a map in terms of the image's pixels."""
    return bool(_GDAL_PLACES.search(_gdal_sidecar(item))) or any(
        _read_neighbour(item, suffix) for suffix in _map_suffixes(item.path)
    )


def pair_header(item: Input) -> bytes:
    """The `.hdr` of an `.img`, if the two are a NIfTI or Analyze pair."""
    suffix = _PAIR_SUFFIXES.get(item.path[-4:])
    header = _read_neighbour(item, suffix) if suffix and item.data is None else b""
    return header if header.startswith(_PAIR_STARTS) else b""


def may_be_read(name: str) -> bool:
    """Whether this file's contents could matter to another's job."""
    return name.lower().endswith(_READ_ENDINGS)


def read_suffixes(name: str) -> list[str]:
    """Of the sidecars whose contents matter to this file's job."""
    return [*_GDAL_SUFFIXES, *filter(None, [_PAIR_SUFFIXES.get(name[-4:])]), *_map_suffixes(name)]


def sidecar_name(name: str, suffix: str) -> str:
    """Only GDAL's own keeps the image's extension."""
    return (name if suffix in _GDAL_SUFFIXES else name.removesuffix(extension_of(name))) + suffix


def _gdal_sidecar(item: Input) -> bytes:
    return next(filter(None, (_read_neighbour(item, suffix) for suffix in _GDAL_SUFFIXES)), b"")


def _map_suffixes(name: str) -> list[str]:
    extension = extension_of(name)
    own = extension[:2] + extension[-1:] + "w", extension + "w"  # `.jgw` and `.jpgw`
    return [case for suffix in (*own, *_MAP_SUFFIXES) for case in (suffix.lower(), suffix.upper())]


def _read_neighbour(item: Input, suffix: str) -> bytes:
    if item.entry is not None:  # a failure must not pass for a sidecar that declares nothing
        entry = item.entry.store.neighbour(item.entry, suffix)
        return b"" if entry is None else bytes(entry.source[:_MOST_BYTES])
    with suppress(OSError, Error):
        if item.member is None:
            path = sidecar_name(item.path, suffix)
            if os.path.isfile(path):  # noqa: PTH113  # a pipe would hang
                with open(path, "rb") as file:
                    return file.read(_MOST_BYTES)
        else:
            reader = item.member.reader
            name = sidecar_name(reader.names[item.member.number], suffix)
            if (number := reader.number_of(name)) is not None:
                return b"".join(reader.file_chunks(number))
    return b""


@lru_cache(maxsize=64)
def _stems_in_folder(folder: str, inode: int, mtime_ns: int) -> set[str]:
    return stems(os.listdir(folder))


@lru_cache(maxsize=8)
def _stems_in_pack(pack: str, stamp: Stamp) -> set[str]:
    return stems(shared_reader(pack, stamp).names)


def stem_of(name: str) -> str:
    return name.rpartition(".")[0].lower()


def stems(names: Iterable[str]) -> set[str]:
    """Of the names that may be sidecars: `a.jpg.aux.xml` gives `a`, `a.jpg` and `a.jpg.aux`."""
    others = (name.lower() for name in names if not (is_image_name(name) or is_reserved_name(name)))
    return {name[:at] for name in others for at, char in enumerate(name) if char == "."}
