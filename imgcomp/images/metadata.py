"""The metadata that formats share, held as PNG chunks and translated to and from TIFF tags."""

import re
import struct
import zlib
from contextlib import suppress
from dataclasses import dataclass

from imgcomp.images.description import MAX_BYTES, TIFF_TAGS, Description, Record
from imgcomp.images.tiff_directory import (
    ASCII,
    BYTE,
    EXIF,
    INTEROPERABILITY,
    ORIENTATION,
    RATIONAL,
    SHORT,
    UNDEFINED,
    Dialect,
    Directory,
    Field,
    parse_exif,
)

EXIF_PREFIX = b"Exif\0\0"
METRES_PER_UNIT = {"inch": 0.0254, "centimetre": 0.01}
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_XMP_KEY = b"XML:com.adobe.xmp\0"
COMMENT_KEY = b"Comment\0"
_PROFILE_KEY = b"Raw profile type %s\0"  # ImageMagick's way to put other formats' blocks in PNG
_LONGEST_PACKED_TEXT = 1 << 20
_DESCRIPTION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 270, 282, 283, 296
_BLOCK_TAGS = {
    "icc": (34675, UNDEFINED),
    "xmp": (700, BYTE),
    "photoshop": (34377, BYTE),
}
_NO_UNIT, _INCH, _CENTIMETRE = 1, 2, 3
_TIFF_UNITS = {(): "inch", (_INCH,): "inch", (_CENTIMETRE,): "centimetre"}

# Tags that say how samples are stored, and tags that say what they mean.
STORAGE_TAGS = {256, 257, 258, 259, 266, 273, 277, 278, 279, 288, 289, 292, 293, 317, 322, 323}
STORAGE_TAGS |= {324, 325, 339, 347, 530, 531, 32997, 32998, 50674}
SAMPLE_TAGS = {262, 280, 281, 284, 320, 332, 334, 338, 340, 341, 529, 532, 42113}

_XMP_ORIENTATION = re.compile(rb"""tiff:Orientation(?:=["']|>)([2-8])""")


@dataclass(frozen=True)
class Metadata:
    icc: bytes = b""
    exif: bytes = b""
    xmp: bytes = b""
    photoshop: bytes = b""  # image resources, which hold IPTC
    comments: tuple[bytes, ...] = ()
    pixels_per_metre: tuple[float, ...] = ()

    @classmethod
    def of(cls, description: Description) -> "Metadata":
        if first_page := description.first(TIFF_TAGS):
            return cls._from_tags(*parse_exif(first_page))
        density = description.first(b"pHYs")
        return cls(
            icc=_inflate(description.first(b"iCCP").partition(b"\0")[2][1:]),
            exif=(description.first(b"eXIf") or _profile(description, b"exif")).removeprefix(
                EXIF_PREFIX
            ),
            xmp=b"".join(_texts(description, _XMP_KEY)[:1]),
            photoshop=_profile(description, b"8bim"),
            comments=tuple(_texts(description, COMMENT_KEY)),
            pixels_per_metre=struct.unpack(">IIx", density) if density[8:] == b"\1" else (),
        )

    @classmethod
    def _from_tags(cls, dialect: Dialect, directory: Directory) -> "Metadata":
        icc, xmp, photoshop = (
            field.value if isinstance(field := directory.pop(code, None), Field) else b""
            for code, _ in _BLOCK_TAGS.values()
        )
        unit = _TIFF_UNITS.get(dialect.numbers(directory.get(_RESOLUTION_UNIT)))
        ratios = [dialect.numbers(directory.get(code)) for code in (_X_RESOLUTION, _Y_RESOLUTION)]
        density: tuple[float, ...] = ()
        if unit and all(len(ratio) == 2 and ratio[1] for ratio in ratios):
            density = tuple(count / per / METRES_PER_UNIT[unit] for count, per in ratios)
        rest = {code: field for code, field in directory.items() if code not in SAMPLE_TAGS}
        return cls(icc, dialect.to_exif(rest) if rest else b"", xmp, photoshop, (), density)

    def to_records(self) -> list[Record]:
        records = [(b"tEXt", COMMENT_KEY + comment) for comment in self.comments]
        if self.icc:
            records.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(self.icc)))
        if self.exif:
            records.append((b"eXIf", self.exif.removeprefix(EXIF_PREFIX)))
        if self.xmp:
            records.append((b"iTXt", _XMP_KEY + bytes(4) + self.xmp))
        if self.photoshop:
            text = f"\n8bim\n{len(self.photoshop):8}\n{self.photoshop.hex(chr(10), -36)}\n"
            records.append((b"zTXt", _PROFILE_KEY % b"8bim" + b"\0" + zlib.compress(text.encode())))
        if density := self._whole_density():
            records.append((b"pHYs", struct.pack(">IIB", *density, 1)))
        return records

    def to_tags(self, aspect: tuple[int, ...] = (1, 1)) -> tuple[Dialect, Directory]:
        """`aspect` is the pixels across and down in some length, for want of a resolution."""
        dialect, directory = parse_exif(self.exif)
        for code in STORAGE_TAGS | SAMPLE_TAGS:
            directory.pop(code, None)
        for name, (code, type) in _BLOCK_TAGS.items():
            if block := getattr(self, name):
                directory[code] = Field(type, block)
        if self.comments:
            text = b"\n".join(self.comments) + b"\0"
            directory.setdefault(_DESCRIPTION, Field(ASCII, text))
        if not (_X_RESOLUTION in directory and _Y_RESOLUTION in directory):  # TIFF requires them
            density = self._whole_density()
            unit, per = (_CENTIMETRE, 100) if density else (_NO_UNIT, 1)
            directory[_RESOLUTION_UNIT] = dialect.field(SHORT, unit)
            for code, count in zip((_X_RESOLUTION, _Y_RESOLUTION), density or aspect, strict=True):
                directory[code] = dialect.field(RATIONAL, count, per)
        directory.setdefault(_RESOLUTION_UNIT, dialect.field(SHORT, _INCH))
        return dialect, directory

    @property
    def orientation(self) -> int:
        dialect, directory = parse_exif(self.exif)
        in_xmp = _XMP_ORIENTATION.search(self.xmp)
        return (*dialect.numbers(directory.get(ORIENTATION)), int(in_xmp[1]) if in_xmp else 1)[0]

    @property
    def is_adobe_rgb(self) -> bool:
        """As cameras mark it, with no profile."""
        found: Field | Directory | None = parse_exif(self.exif)[1]
        for code in EXIF, INTEROPERABILITY, 1:
            found = found.get(code) if isinstance(found, dict) else None
        return found == Field(ASCII, b"R03\0")

    def _whole_density(self) -> list[int]:
        density = [round(count) for count in self.pixels_per_metre]
        return density if all(0 < count < 2**31 for count in density) else []


def pixel_aspect(description: Description) -> tuple[int, ...]:
    """The pixels across and down in some length."""
    density = description.first(b"pHYs")
    counts = struct.unpack(">IIx", density) if len(density) == 9 else (1, 1)
    return counts if all(counts) else (1, 1)


def as_png_text(record: Record) -> Record:
    """A record of another format's metadata, in the kind of chunk that PNG's readers expect."""
    name, content = record
    key, _, text = content.partition(b"\0")
    # Pillow refuses a file with a chunk that inflates to more than this.
    if name == b"zTXt" and len(whole := text_of(name, content)) >= _LONGEST_PACKED_TEXT:
        return b"tEXt", key + b"\0" + whole
    if name == b"tEXt" and not text.isascii():
        with suppress(UnicodeDecodeError):  # then it passes for Latin-1, which is what tEXt holds
            return b"iTXt", key + bytes(5) + text.decode().encode()
    return record


def text_of(name: bytes, content: bytes) -> bytes:
    """What one of the `TEXT_CHUNKS` says under its key."""
    text = content.partition(b"\0")[2]
    if name == b"iTXt":  # a flag for compression, its method, a language, the key in it
        is_packed, text = text[:1] == b"\1", text[2:].split(b"\0", 2)[-1]
        return _inflate(text) if is_packed else text
    return _inflate(text[1:]) if name == b"zTXt" else text


def _texts(description: Description, key: bytes) -> list[bytes]:
    texts = []
    for name, content in description.records:
        if name in TEXT_CHUNKS and content.startswith(key):
            texts.append(text_of(name, content))
            if sum(map(len, texts)) >= MAX_BYTES or len(texts) == 256:
                break
    return texts


def _profile(description: Description, kind: bytes) -> bytes:
    """A block that is held as text: its kind, its length, then hexadecimal digits."""
    try:
        return bytes.fromhex(_texts(description, _PROFILE_KEY % kind)[0].split(None, 2)[2].decode())
    except (IndexError, ValueError):
        return b""


def _inflate(packed: bytes) -> bytes:
    """What no reader could unpack is no metadata."""
    try:
        return zlib.decompressobj().decompress(packed, MAX_BYTES)
    except zlib.error:
        return b""
