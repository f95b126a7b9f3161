"""Compressed TIFF files of many structures, and what tifffile reads in one."""

import hashlib
import io
import struct
import zlib
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from imgcomp.images.tiff_directory import (
    ASCII,
    EXIF,
    LONG,
    MAKER_NOTE,
    SHORT,
    UNDEFINED,
    Dialect,
    Field,
)

GHOST_AREA = (
    b"GDAL_STRUCTURAL_METADATA_SIZE=000174 bytes\nLAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\n"
    b"BLOCK_LEADER=SIZE_AS_UINT4\nBLOCK_TRAILER=LAST_4_BYTES_REPEATED\n"
    b"KNOWN_INCOMPATIBLE_EDITION=NO\n MASK_INTERLEAVED_WITH_IMAGERY=YES\n\0"
)
VENDOR_TAG, VENDOR_BLOCK = 65000, b"The vendor's own block."
_OFFSETS = (273, 279, 324, 325, 330)


@cache
def colour(height=70, width=90):
    photo = Image.open(Path(__file__).parents[1] / "sample_images/astronaut.png")
    return np.asarray(photo)[60 : 60 + height, 160 : 160 + width, :3]


def grey(dtype="u2", height=70, width=90):
    values = colour(height, width).sum(axis=2)
    return (
        values / 7 if np.dtype(dtype).kind in "fc" else values // 6 * np.dtype(dtype).itemsize
    ).astype(dtype)


def halved(pixels):
    """The average of each four."""
    pixels = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
    mean = pixels.reshape(len(pixels) // 2, 2, -1, 2, *pixels.shape[2:]).mean(
        axis=(1, 3), dtype=float
    )
    return (mean if pixels.dtype.kind == "f" else mean + 0.5).astype(pixels.dtype)


def resized(pixels, resampling):
    size = -(-pixels.shape[1] // 2), -(-len(pixels) // 2)
    return np.asarray(Image.fromarray(pixels).resize(size, resampling))


def written(*images, byteorder="<", bigtiff=False, ome=None, **shared):
    """Each image is an array, or an array and its own options."""
    shared = {"compression": "zlib", **shared}
    with tifffile.TiffWriter(
        file := io.BytesIO(), byteorder=byteorder, bigtiff=bigtiff, ome=ome
    ) as writer:
        for image in images:
            pixels, options = image if isinstance(image, tuple) else (image, {})
            writer.write(pixels, **shared | options)
    return file.getvalue()


def pyramid(pixels, reduce=halved, **options):
    level = {"subfiletype": 1}
    half = reduce(pixels)
    return written(pixels, (half, level), (reduce(half), level), **{"metadata": None} | options)


def ome_pyramid():
    planes = np.stack([grey(), grey()[::-1]])
    return written(
        (planes, {"subifds": 2, "metadata": {"axes": "CYX", "UUID": "urn:uuid:0"}}),
        (planes[:, ::2, ::2], {"subfiletype": 1}),
        (planes[:, ::4, ::4], {"subfiletype": 1}),
        ome=True,
        bigtiff=True,
        byteorder=">",
        tile=(32, 32),
        predictor=True,
    )


def cog(pixels=None, *, jpeg=False, nodata=None, side=32, radius=80):
    """As GDAL lays it out: directories first, overviews before the image, and masks between tiles.

    A tile that is all 0 is left empty.
    """
    dialect, pixels = Dialect(), np.atleast_3d(colour() if pixels is None else pixels)
    mask = np.hypot(*np.ogrid[: len(pixels), : pixels.shape[1]])[..., None] < radius
    images = [(pixels, 0), (mask, 4), (halved(pixels), 1), (mask[1::2, 1::2], 5)]
    directories, chunks = [], []
    for samples, kind in images:
        (height, width, channels), is_jpeg = samples.shape, jpeg and kind < 4
        padded = np.pad(samples, [(0, -height % side), (0, -width % side), (0, 0)])
        tiles = [
            padded[top : top + side, left : left + side].copy()
            for top in range(0, height, side)
            for left in range(0, width, side)
        ]
        raw = [np.packbits(tile, axis=1) if kind & 4 else tile for tile in tiles]
        compress = imagecodecs.jpeg8_encode if is_jpeg else lambda tile: zlib.compress(tile, 1)
        chunks.append([compress(tile) if tile.any() else b"" for tile in raw])
        photometric = 4 if kind & 4 else 6 if is_jpeg else 2 if channels == 3 else 1
        numbers = {254: kind, 256: width, 257: height, 259: 7 if is_jpeg else 8, 262: photometric}
        numbers |= {277: channels, 322: side, 323: side, 339: 3 if samples.dtype.kind == "f" else 1}
        tags = {code: dialect.field(LONG, number) for code, number in numbers.items()}
        tags[258] = dialect.field(SHORT, *[1 if kind & 4 else 8 * samples.itemsize] * channels)
        tags[324] = tags[325] = dialect.field(LONG, *map(len, chunks[-1]))
        tags[34735], tags[315] = dialect.field(SHORT, 1, 1, 0, 0), Field(ASCII, b"A Surveyor\0")
        directories.append(
            tags | ({} if nodata is None else {42113: Field(ASCII, b"%g\0" % nodata)})
        )
    starts = np.cumsum([8 + len(GHOST_AREA), *(len(dialect.pack(tags, 0)) for tags in directories)])
    body, offsets = b"", [[] for _ in images]
    for first in 2, 0:
        for pair in zip(chunks[first], chunks[first + 1], strict=True):
            for number, chunk in enumerate(pair, first):
                offsets[number].append(starts[-1] + len(body) + 4 if chunk else 0)
                body += chunk and struct.pack("<I", len(chunk)) + chunk + chunk[-4:]
    links = zip(directories, offsets, starts[:-1], [*starts[1:-1], 0], strict=True)
    packed = (
        dialect.pack(tags | {324: dialect.field(LONG, *at)}, *rest) for tags, at, *rest in links
    )
    return b"".join([b"II*\0", dialect.offset.pack(starts[0]), GHOST_AREA, *packed, body])


def strips_first(pixels, more_tags, *, rows=16, level=9, table_type=LONG, vendor_block=b""):
    """One grey image. Its strips come first, then `vendor_block`, and the directory last.

    `more_tags` takes the strips' offsets and the block's.
    """
    dialect = Dialect()
    strips = [
        zlib.compress(pixels[top : top + rows].tobytes(), level)
        for top in range(0, len(pixels), rows)
    ]
    *offsets, end = np.cumsum([8, *map(len, strips)]).tolist()
    numbers = {
        256: pixels.shape[1],
        257: len(pixels),
        258: 8 * pixels.itemsize,
        259: 8,
        262: 1,
        278: rows,
    }
    tags = {code: dialect.field(LONG, number) for code, number in numbers.items()}
    tags |= {
        273: dialect.field(table_type, *offsets),
        279: dialect.field(table_type, *map(len, strips)),
    }
    body = b"".join([*strips, vendor_block])
    body += bytes(len(body) % 2)
    directory = dialect.pack(tags | more_tags(offsets, end), 8 + len(body))
    return b"II*\0" + dialect.offset.pack(8 + len(body)) + body + directory


def with_vendor_block(pixels=None, **options):
    return strips_first(
        grey() if pixels is None else pixels,
        lambda _, block: {VENDOR_TAG: Dialect().field(LONG, block)},
        vendor_block=VENDOR_BLOCK,
        **options,
    )


def with_exif(note=None):
    exif = {36867: Field(ASCII, b"2020:01:02 03:04:05\0")}
    exif |= {MAKER_NOTE: Field(UNDEFINED, note)} if note else {}
    return strips_first(grey(), lambda *_: {EXIF: exif}, level=0)


def images_of(file):
    for page in file.pages:
        yield page.aspage()
        yield from (child.aspage() for child in page.aspage().pages or ())


def samples_of(data):
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        return [page.asarray() for page in images_of(file)]


def structure_of(data):
    """All that tifffile finds in it but samples, and where things lie."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        found = [file.byteorder, file.is_bigtiff]
        found += [(one.axes, [level.shape for level in one.levels]) for one in file.series]
        for page in images_of(file):
            found.append([bool(size) for size in page.databytecounts])
            found += [(tag.code, repr(tag.value)) for tag in page.tags if tag.code not in _OFFSETS]
    return found


def content_hash(data):
    """Of the samples, and of the tags' own bytes, whatever tifffile's release makes of those."""
    digest = hashlib.sha256(b"".join(samples.tobytes() for samples in samples_of(data)))
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        for tag in (tag for page in images_of(file) for tag in page.tags):
            if tag.code not in (*_OFFSETS, EXIF):
                digest.update(tag.code.to_bytes(2) + data[tag.valueoffset :][: tag.valuebytecount])
    return digest.hexdigest()[:16]


def assert_same(copy, source):
    assert structure_of(copy) == structure_of(source)
    for ours, theirs in zip(samples_of(copy), samples_of(source), strict=True):
        assert (ours.dtype, ours.tobytes()) == (theirs.dtype, theirs.tobytes())


def blocks_of(data):
    """A COG's chunks in file order, after checking that each has its margins and no gap follows."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        chunks = sorted(
            (offset, size, page.index, number)
            for page in file.pages
            for number, (offset, size) in enumerate(
                zip(page.dataoffsets, page.databytecounts, strict=True)
            )
            if size
        )
        assert max(page.offset for page in file.pages) < chunks[0][0]
    for (offset, size, *_), following in zip(chunks, [*chunks[1:], [len(data) + 4]], strict=True):
        end = offset + size
        assert data[offset - 4 : offset] == struct.pack("<I", size)
        assert (data[end - 4 : end], end + 8) == (data[end : end + 4], following[0])
    return [chunk[2:] for chunk in chunks]


def _sparse():
    pixels = colour().copy()
    pixels[:32, :64] = 0
    return cog(pixels)


def _floats():
    pixels = grey("f4", 35, 45)
    pixels[3, 4:9] = np.nan, np.inf, -0.0, 1e-42, -np.inf
    return pyramid(pixels, lambda level: resized(level, Image.BICUBIC), predictor=True)


# Those that the plain decoder can write.
SPECIMENS = {
    "cog": _sparse,
    "ome": ome_pyramid,
    "floats": _floats,
    "triangle": lambda: pyramid(colour(35, 45), lambda level: resized(level, Image.BILINEAR)),
    "series": lambda: written(
        (np.moveaxis(colour(), 2, 0), {"photometric": "rgb", "planarconfig": "separate"}),
        (grey("u1", 40, 30), {"photometric": "miniswhite", "compression": None}),
        (grey("u2", 20, 90), {"bitspersample": 12, "compression": None}),
        (np.stack([grey("i2", 20, 20)] * 2), {"volumetric": True}),
    ),
    "exif": with_exif,
    "vendor": with_vendor_block,
}
