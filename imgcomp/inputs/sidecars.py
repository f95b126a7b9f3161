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
from imgcomp.images.extensions import extension_of, is_image_name
from imgcomp.images.source import GDAL_CLASSES
from imgcomp.inputs.item import Input, Stamp, shared_reader

_NODATA = re.compile(rb"<NoDataValue[^>]*>([^<]*)|<MDI key=.NODATA(?:_VALUES)?.>([^<]*)")
_GDAL_PLACES = re.compile(rb"<GeoTransform|<GCPList|<GeodataXform|domain=.(?:RPC|GEOLOCATION)")
_MAP_SUFFIXES = ".wld", ".tab", ".map", ".aux", ".rpb", "_rpc.txt"
_MOST_BYTES = 1 << 26
_PAIR_STARTS = tuple(struct.pack(f"{order}I", size) for size in (348, 540) for order in "<>")


def has_sidecar(item: Input) -> bool:
    """Whether `a.jpg` has a neighbour such as `a.jgw` or `a.jpg.json`, which is not an image."""
    if item.member is not None:
        name = item.member.reader.names[item.member.number]
        stems = _stems_in_pack(item.member.pack, item.member.stamp)
    else:
        folder, name = os.path.dirname(item.path) or ".", base_name(item.path)
        try:
            stems = _stems_in_folder(folder, (status := os.stat(folder)).st_ino, status.st_mtime_ns)
        except OSError:  # a folder that cannot be listed may hold one
            return True
    return name.rpartition(".")[0].lower() in stems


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
    extension = extension_of(item.path)
    own = extension[:2] + extension[-1:] + "w", extension + "w"  # `.jgw` and `.jpgw`
    suffixes = (
        case for suffix in (*own, *_MAP_SUFFIXES) for case in (suffix.lower(), suffix.upper())
    )
    return bool(_GDAL_PLACES.search(_gdal_sidecar(item))) or any(
        _read_neighbour(item, suffix, replaces=len(extension)) for suffix in suffixes
    )


def pair_header(item: Input) -> bytes:
    """The `.hdr` of an `.img`, if the two are a NIfTI or Analyze pair."""
    suffix = {".img": ".hdr", ".IMG": ".HDR"}.get(item.path[-4:])
    header = _read_neighbour(item, suffix, replaces=4) if suffix and item.data is None else b""
    return header if header.startswith(_PAIR_STARTS) else b""


def _gdal_sidecar(item: Input) -> bytes:
    return _read_neighbour(item, ".aux.xml") or _read_neighbour(item, ".AUX.XML")


def _read_neighbour(item: Input, suffix: str, replaces: int = 0) -> bytes:
    """`suffix` takes the place of the name's last `replaces` characters."""
    kept = slice(-replaces or None)
    with suppress(OSError, Error):
        if item.member is None:
            if os.path.isfile(path := item.path[kept] + suffix):  # noqa: PTH113  # a pipe would hang
                with open(path, "rb") as file:
                    return file.read(_MOST_BYTES)
        else:
            reader = item.member.reader
            name = reader.names[item.member.number][kept] + suffix
            if (number := reader.number_of(name)) is not None:
                return b"".join(reader.file_chunks(number))
    return b""


@lru_cache(maxsize=64)
def _stems_in_folder(folder: str, inode: int, mtime_ns: int) -> set[str]:
    return _stems(os.listdir(folder))


@lru_cache(maxsize=8)
def _stems_in_pack(pack: str, stamp: Stamp) -> set[str]:
    return _stems(shared_reader(pack, stamp).names)


def _stems(names: Iterable[str]) -> set[str]:
    """Of the names that may be sidecars: `a.jpg.aux.xml` gives `a`, `a.jpg` and `a.jpg.aux`."""
    others = (name.lower() for name in names if not (is_image_name(name) or is_reserved_name(name)))
    return {name[:at] for name in others for at, char in enumerate(name) if char == "."}
