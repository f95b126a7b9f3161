"""The marks of metadata in files that imgcomp does not take apart."""

import re
from collections.abc import Iterable, Iterator

from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.signatures import foreign_format, format_of_content
from imgcomp.images.stripping.refusal import UnstrippableError

# Picture formats that have no place for metadata, or none that the marks below would miss.
_BARE_PICTURES = {"JPEG XL", "ICO", "QOI", "PAM", "PFM", "PCX", "TGA", "Sun raster", "DDS", "SVG"}

# Other formats with room for names, places or dates, by how they start. The samples of a raw Zarr
# chunk can be any bytes, so each pattern is long enough not to turn up by chance.
_FORMATS = {
    "a video or sound file": rb"\0...(?:ftyp|moov|mdat|wide)|\x1aE\xdf\xa3|FLV\x01|OggS\0|fLaC.\0"
    rb"|(?:RIFF|RF64)....(?:AVI |WAVE)|FORM....AIF|0&\xb2u\x8ef|\0\0\x01\xba[!D]|ID3[\x02-\x04]\0"
    rb"|\x06\x0e\+4\x02\x05|(?:....)?G@(?:\0.\0\0\xb0|\x11.\0B\xf0)",
    "a medical image": rb"[\x02\x08]\0[\0\x01\x05\x08]\0(?:UL\x04\0|CS.\0)"
    rb"|NRRD000|ObjectType = Image",
    "a microscope's file": rb"ZISRAWFILE|\xda\xce\xbe\n|p\0\0\0....\*....<\0|.{208}MAP [D\x11]",
    "an HDF, netCDF or MATLAB file": rb"\x89HDF\r\n|\x0e\x03\x13\x01\0|CDF[\x01\x02\x05]\0"
    rb"|MATLAB \d\.\d MAT",
    "a picture with a header of notes": rb"SDPX|XPDS|NITF0|EHFA_HEADER|id=ImageMagick"
    rb"|P7\n(?:[A-Z][^\n]*\n)*#",
    "an archive or an office document": rb"PK\x03\x04|.{257}ustar[\0 ]|7z\xbc\xaf'\x1c|Rar!\x1a\x07"
    rb"|MSCF\0\0|\{\\rtf1",
    "a Thumbs.db or another Windows compound file": rb"\xd0\xcf\x11\xe0\xa1\xb1",
    "a file of macOS attributes": rb"\0\x05\x16[\0\x07]\0[\x01\x02]\0\0|\0\0\0\x01Bud1",
    "an imgcomp pack": rb"\x8dIMGP",
}
_STARTS = {kind: re.compile(start, re.DOTALL) for kind, start in _FORMATS.items()}

# Metadata anywhere in a file, as in a sidecar, a drawing or a database of pictures.
_MARKS = {
    "EXIF": (
        *(b"Exif\0\0II*\0", b"Exif\0\0MM\0*", b"eXIfII*\0", b"eXIfMM\0*"),
        *(b"RXhpZgAASUkq", b"RXhpZgAATU0A"),  # a JPEG in Base64
        *(b'<MDI key="EXIF_', b'"photoTakenTime"'),  # as GDAL and Google Photos set it aside
    ),
    "XMP": (
        b"adobe:ns:meta/",
        b"<?xpacket begin",
        b"//ns.adobe.com/xap/1.0/",
        "adobe:ns:meta".encode("utf-16-le"),
    ),
    "IPTC": (b"Photoshop 3.0\08BIM",),
    "a picture's notes": (
        b"tEXtAuthor\0",
        b"tEXtComment\0",
        b"Raw profile type ",
        b"TRUEVISION-XFILE",
    ),
    "a drawing's author, date or file name": (b"<dc:creator>", b"<dc:date>", b"sodipodi:docname="),
    "an experiment's people or dates": (b"<Experimenter ", b"<AcquisitionDate>"),
}
_LONGEST_MARK = max(len(mark) for marks in _MARKS.values() for mark in marks)


def check_start(head: bytes) -> None:
    kinds = [kind for kind, start in _STARTS.items() if start.match(head)]
    if (format := foreign_format(head)) and format not in _BARE_PICTURES:
        kinds.insert(0, f"in the {format} format")
    check_format(format_of_content(head))
    if kinds:
        raise _refusal(kinds[0])


def check_format(format: str | None) -> None:
    if format in SCIENTIFIC:
        raise _refusal(f"in the {SCIENTIFIC[format]} format")


def check_marks(data: bytes) -> None:
    for kind, marks in _MARKS.items():
        if any(mark in data for mark in marks):
            raise UnstrippableError(f"it holds {kind}")


def scanned(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The chunks, each once it has been checked."""
    tail = b""
    for chunk in chunks:
        check_marks(joined := tail + chunk)
        tail = joined[-_LONGEST_MARK:]
        yield chunk


def _refusal(kind: str) -> UnstrippableError:
    return UnstrippableError(f"it is {kind}, which can hold names, places and dates")
