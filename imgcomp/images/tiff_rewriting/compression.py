"""The lossless compressions that TIFF chunks can be written in."""

import io
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import imagecodecs
import numpy as np

from imgcomp.images.tiff_directory import LONG, Dialect, Directory, DirectoryReader

SPARE_BYTES = 16  # after a chunk's samples, so many are padding and more could be data
_ROWS_PER_STRIP, _STRIP_OFFSETS, _STRIP_SIZES, _FAX_OPTIONS = 278, 273, 279, 292
_UNCOMPRESSED_FAX_MODE = 2
_LERC_OPTIONS, _LERC_VERSION, _LERC_WRAPPERS = 50674, 4, (None, "deflate", "zstd")
# Its key, version and checksum; rows, columns, depth, valid pixels; three more; the largest error.
_LERC_TYPES = "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"
_LERC_HEADER = struct.Struct("<6s2i4i3id")


class ChunkForm(NamedTuple):
    width: int
    channels: int
    depth: int  # bits of a sample
    dtype: np.dtype  # in the file's byte order
    options: tuple[int, ...]  # from the codec's own tag

    @property
    def row_bytes(self) -> int:
        return -(-self.width * self.channels * self.depth // 8)

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        samples = rows.view(self.dtype).reshape(-1, self.width, self.channels)
        return samples.astype(self.dtype.newbyteorder("="), copy=False)


class RowCount(NamedTuple):
    stated: int  # by the tags
    most: int  # if a writer has filled up the last strip


class Codec(NamedTuple):
    """`compress` takes (rows, row bytes), and whether to spend time on size. `decompress`
    raises if the chunk was not coded exactly."""

    compress: Callable[[np.ndarray, ChunkForm, bool], Any]
    decompress: Callable[[bytes, ChunkForm, RowCount], Any]
    takes_predictor: bool = False
    can_hold: Callable[[ChunkForm], bool] = lambda form: True
    options_tag: int = 0
    may_be_lossy: bool = False  # which only its chunks tell


def _general(name: str, *levels: int) -> Codec:
    """`levels` are the usual one, and a tighter one."""

    def compress(rows: np.ndarray, form: ChunkForm, is_tight: bool) -> bytes:
        settings = {"level": levels[is_tight]} if levels else {}
        return getattr(imagecodecs, f"{name}_encode")(rows.reshape(-1), **settings)

    def decompress(data: bytes, form: ChunkForm, rows: RowCount) -> bytes:
        room = rows.most * form.row_bytes + SPARE_BYTES + 1  # some decoders just stop when full
        return getattr(imagecodecs, f"{name}_decode")(data, out=room)

    return Codec(compress, decompress, takes_predictor=True)


def _fax(code: int, name: str, pillow_name: str, options_tag: int = 0) -> Codec:
    def compress(rows: np.ndarray, form: ChunkForm, is_tight: bool) -> bytes:
        from PIL import Image  # imagecodecs only decodes them

        tags = {_ROWS_PER_STRIP: len(rows)} | dict(zip([options_tag], form.options, strict=False))
        picture = Image.frombytes("1", (form.width, len(rows)), rows.tobytes())
        picture.save(file := io.BytesIO(), "TIFF", compression=pillow_name, tiffinfo=tags)
        directory = (reader := DirectoryReader(file)).next_directory()
        (start,), (size,) = (
            reader.dialect.numbers(directory[n]) for n in (_STRIP_OFFSETS, _STRIP_SIZES)
        )
        return file.getvalue()[start : start + size]

    def decompress(data: bytes, form: ChunkForm, rows: RowCount) -> bytes:
        settings = {"t4options": sum(form.options[:1])} if options_tag == _FAX_OPTIONS else {}
        bits = getattr(imagecodecs, f"{name}_decode")(data, rows.stated, form.width, **settings)
        # Fax decoders go on after a bad code or an early end, each in its own way.
        tags = {256: form.width, 257: rows.stated, 258: 1, 259: code, 262: 1}
        tags |= dict(zip([options_tag], form.options, strict=False))
        if not np.array_equal(
            imagecodecs.tiff_decode(_one_strip_file(tags, data)).ravel(), bits.ravel()
        ):
            raise ValueError("a fax stream is irregular")
        return np.packbits(bits, axis=1).tobytes()

    def can_hold(form: ChunkForm) -> bool:
        return form.depth == form.channels == 1 and not sum(form.options) & _UNCOMPRESSED_FAX_MODE

    return Codec(compress, decompress, can_hold=can_hold, options_tag=options_tag)


def _one_strip_file(tags: dict[int, int], strip: bytes) -> bytes:
    dialect, numbers = Dialect(), tags | {_STRIP_OFFSETS: 0, _STRIP_SIZES: len(strip)}
    directory: Directory = {code: dialect.field(LONG, n) for code, n in numbers.items()}
    directory[_STRIP_OFFSETS] = dialect.field(LONG, len(dialect.to_exif(directory)))
    return dialect.to_exif(directory) + strip


def _png_rows(data: bytes, form: ChunkForm, rows: RowCount) -> bytes:
    width, height = struct.unpack_from(">II", data, 16)
    _check(width == form.width and height <= rows.most)
    return _rows(imagecodecs.png_decode(data), form)


def _webp_rows(data: bytes, form: ChunkForm, rows: RowCount) -> bytes:
    (sides,) = struct.unpack_from("<I", data, 21)
    width, height = (sides & 0x3FFF) + 1, (sides >> 14 & 0x3FFF) + 1
    _check(data[12:16] == b"VP8L" and width == form.width and height <= rows.most)
    return _rows(imagecodecs.webp_decode(data, hasalpha=form.channels == 4), form)


def _lerc_chunk(rows: np.ndarray, form: ChunkForm, is_tight: bool) -> Any:
    wrapper: Any = _LERC_WRAPPERS[form.options[1]]
    pixels = form.pixels(rows)
    return imagecodecs.lerc_encode(pixels, 0, version=_LERC_VERSION, compression=wrapper)


def _lerc_rows(data: bytes, form: ChunkForm, rows: RowCount) -> bytes:
    if wrapper := _LERC_WRAPPERS[form.options[1]]:
        roomy = rows._replace(most=2 * rows.most + _LERC_HEADER.size)
        data = bytes(_general(wrapper).decompress(data, form, roomy))
    _, version, _, height, width, depth, valid, *_, error = _LERC_HEADER.unpack_from(data)
    _check(
        (version, width, depth) == (_LERC_VERSION, form.width, form.channels)
        and height <= rows.most
    )
    # It leaves NaN and transparent pixels out under a mask, which arrays would not carry.
    _check(valid == height * width and error <= (0 if form.dtype.kind == "f" else 0.5))
    return _rows(imagecodecs.lerc_decode(data), form)


def _holds_lerc(form: ChunkForm) -> bool:
    known = [(_LERC_VERSION, wrapper) for wrapper in range(len(_LERC_WRAPPERS))]
    is_whole = form.depth == 8 * form.dtype.itemsize and _type_of(form.dtype) in _LERC_TYPES
    return is_whole and form.options in known and form.dtype.str[0] != ">"


def _rows(pixels: np.ndarray, form: ChunkForm) -> bytes:
    _check(_type_of(pixels.dtype) == _type_of(form.dtype))
    _check(pixels[0].size == form.width * form.channels)
    return pixels.astype(form.dtype, copy=False).tobytes()


def _type_of(dtype: np.dtype) -> str:
    """In either byte order. Not `char`, since Windows has two letters for each type of 32 bits."""
    return dtype.str[1:]


def _check(is_exact: bool) -> None:
    if not is_exact:
        raise ValueError("a strip or tile is coded with loss, or does not match its tags")


_DEFLATE = _general("deflate", 6, 10)
CODECS = {  # by the Compression tag
    1: Codec(lambda rows, *_: rows, lambda data, *_: data),
    2: _fax(2, "ccittrle", "tiff_ccitt"),
    3: _fax(3, "ccittfax3", "group3", _FAX_OPTIONS),
    4: _fax(4, "ccittfax4", "group4", _FAX_OPTIONS + 1),
    5: _general("lzw"),
    8: _DEFLATE,
    32773: Codec(  # each row on its own
        lambda rows, *_: imagecodecs.packbits_encode(rows, axis=-1), _general("packbits").decompress
    ),
    32946: _DEFLATE,
    34887: Codec(
        _lerc_chunk, _lerc_rows, can_hold=_holds_lerc, options_tag=_LERC_OPTIONS, may_be_lossy=True
    ),
    34925: _general("lzma", 1, 6),
    34933: Codec(
        lambda rows, form, _: imagecodecs.png_encode(form.pixels(rows)),
        _png_rows,
        can_hold=lambda form: (
            form.depth in (8, 16) and form.dtype.kind == "u" and form.channels < 5
        ),
    ),
    50000: _general("zstd", 6, 15),
    50001: Codec(
        lambda rows, form, _: imagecodecs.webp_encode(form.pixels(rows), lossless=True, method=1),
        _webp_rows,
        can_hold=lambda form: (
            form.depth == 8 and form.dtype.kind == "u" and form.channels in (3, 4)
        ),
        may_be_lossy=True,
    ),
}
