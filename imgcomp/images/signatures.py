"""Tell a file's format from its first bytes."""

import re
import zlib

from imgcomp.formats.blobs import Buffer

SIGNATURE_BYTES = 1024  # SVG's root element may come after a long preamble

GZIP = b"\x1f\x8b\x08"

_OURS = re.compile(
    # DICOM comes first, since its preamble may hold a TIFF's header. Older files have neither
    # preamble nor prefix, and start with an element of group 0, 2 or 8.
    rb"(?P<dicom>.{128}DICM|DICM[\0\x02\x08].{3}(?:[A-Z]{2}|..\0\0)"
    rb"|(?:[\0\x02\x08]\0.\0|\0\x08\0.)(?:[A-Z]{2}|..\0\0|\0\0\0.).*?(?:1\.2\.840\.|ACR-NEMA))"
    rb"|(?P<png>\x89PNG\r\n\x1a\n)"
    rb"|(?P<jpeg>\xff\xd8\xff)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<webp>RIFF....WEBP)"
    rb"|(?P<avif>....ftyp(?:....){0,8}avi[fs])"
    rb"|(?P<bmp>BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0)"
    rb"|(?P<gif>GIF8[79]a)"
    rb"|(?P<pnm>P[1-6](?:\s+#|#[^\r\n]*\s+[\d#]|\s+\d+(?:#|\s+[\d#])))"
    rb"|(?P<pfm>P[Ff]\s+\d+\s+\d)"
    rb"|(?P<npy>\x93NUMPY)"
    # Analyze's header, NIfTI's forerunner, has only its size to show.
    rb"|(?P<nifti>(?:\\\x01\0\0|\0\0\x01\\)(?:.{340}n[+i]1\0|.{344}\Z)"
    rb"|(?:\x1c\x02\0\0|\0\0\x02\x1c)n[+i]2\0)"
    rb"|(?P<fits>SIMPLE  =)"
    # Older MRC files lack the word MAP, but have a mode and the usual order of axes.
    rb"|(?P<mrc>(?:...\0){3}.\0\0\0.{192}MAP[ \0]|(?:\0...){3}\0\0\0..{192}MAP[ \0]"
    rb"|(?:..\0\0){3}[\0-\x06]\0\0\0.{48}\x01\0\0\0\x02\0\0\0\x03\0\0\0)",
    re.DOTALL,
)
_FOREIGN = {
    "JPEG 2000": rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51",
    "JPEG XL": rb"\0\0\0\x0cJXL \r\n\x87\n|\xff\x0a",
    "JPEG XR": rb"II\xbc[\0\x01]",
    "HEIC": rb"....ftyp(?:....){0,8}(?:hei[cxms]|hev[cxms]|m[is]f1)",
    "camera raw": rb"....ftypcrx |IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|FOVb|\0MRM|II.{4}HEAPCCDR",
    "Photoshop": rb"8BPS\0[\x01\x02]",
    "GIMP": rb"gimp xcf ",
    "ICO": rb"\0\0[\x01\x02]\0[^\0]\0...[\0\xff]",
    "ICNS": rb"icns\0",
    "OpenEXR": rb"v/1\x01",
    "Radiance HDR": rb"#\?(?:RADIANCE|RGBE)",
    "QOI": rb"qoif",
    "PAM": rb"P7\s",
    "PCX": rb"\x0a[\0\x02-\x05]\x01[\x01\x02\x04\x08]",
    "TGA": rb".(?:\0[\x02\x03\x0a\x0b]\0{5}|\x01[\x01\x09].{4}[\x0f\x10\x18\x20])"
    rb".{8}[\x08\x0f\x10\x18\x20]",
    "SGI": rb"\x01\xda[\0\x01][\x01\x02]",
    "Sun raster": rb"\x59\xa6\x6a\x95",
    "DDS": rb"DDS \x7c\0",
    "KTX": rb"\xabKTX ",
    "MNG": rb"[\x8a\x8b][MJ]NG\r\n",
    "BPG": rb"BPG\xfb",
    "XPM": rb"/\* XPM \*/",
    "DjVu": rb"AT&TFORM",
    "Windows metafile": rb"\xd7\xcd\xc6\x9a|\x01\0\0\0.{36} EMF",
    "SVG": rb"(?:\xef\xbb\xbf)?(?:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE svg(?:[^>[]|\[.*?])*+>)*+"
    rb"<svg[\s>]",
    "PDF": rb"%PDF-",
    "PostScript": rb"%!PS|\xc5\xd0\xd3\xc6",
}


def format_of_content(data: Buffer) -> str | None:
    """The format, if it is one that imgcomp reads."""
    is_gzip = data[: len(GZIP)] == GZIP
    signature = _OURS.match(gzip_start(data) if is_gzip else data, 0, SIGNATURE_BYTES)
    format = signature.lastgroup if signature else None
    if is_gzip:
        return "nifti.gz" if format == "nifti" else None
    return format


def gzip_start(data: Buffer) -> bytes:
    """The first bytes of what a gzip file holds, as far as its own first bytes give them."""
    try:
        return zlib.decompressobj(wbits=31).decompress(data[:SIGNATURE_BYTES], SIGNATURE_BYTES)
    except zlib.error:
        return b""


def foreign_format(data: bytes) -> str | None:
    """The name of a picture format that imgcomp knows, but does not read."""
    start = data[:SIGNATURE_BYTES]
    return next((name for name in _FOREIGN if re.match(_FOREIGN[name], start, re.DOTALL)), None)
