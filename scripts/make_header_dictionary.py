"""How imgcomp/formats/header_dictionary.bin was made. The argument is the output.

Files name bytes of that dictionary, so it never changes; other versions of the libraries give other
bytes here. All of it comes from specifications, or from what free libraries write. Deflate finds
the end of a dictionary cheapest, so the commonest bytes come last.
"""

import io
import struct
import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageCms

from imgcomp.coders.jpeg.bitstream import find_stream, read_stream
from imgcomp.coders.jpeg.bitstream.huffman import STANDARD_TABLES
from imgcomp.formats.fields import varint

NOISE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
QUALITIES = [5, 10, 15, 20, 25, 30, 35, 40, 45, *range(50, 101)]
NAMESPACES = {
    "tiff": "ns.adobe.com/tiff/1.0/",
    "exif": "ns.adobe.com/exif/1.0/",
    "aux": "ns.adobe.com/exif/1.0/aux/",
    "crs": "ns.adobe.com/camera-raw-settings/1.0/",
    "photoshop": "ns.adobe.com/photoshop/1.0/",
    "dc": "purl.org/dc/elements/1.1/",
    "stEvt": "ns.adobe.com/xap/1.0/sType/ResourceEvent#",
    "xmpMM": "ns.adobe.com/xap/1.0/mm/",
    "stRef": "ns.adobe.com/xap/1.0/sType/ResourceRef#",
    "xmp": "ns.adobe.com/xap/1.0/",
}
XMP = (
    'http://ns.adobe.com/xap/1.0/\0<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?> '
    '<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="Adobe XMP Core "> <rdf:RDF xmlns:rdf='
    '"http://www.w3.org/1999/02/22-rdf-syntax-ns#"> <rdf:Description rdf:about=""'
    + "".join(f' xmlns:{name}="http://{address}"' for name, address in NAMESPACES.items())
    + ' xmp:CreatorTool="Adobe Photoshop CC (Windows) (Macintosh)" xmp:CreateDate="20'
    ' xmp:ModifyDate="20 xmp:MetadataDate="20 dc:format="image/jpeg" photoshop:ColorMode="3"'
    ' photoshop:ICCProfile="sRGB IEC61966-2.1" xmpMM:InstanceID="xmp.iid:" xmpMM:DocumentID='
    '"xmp.did:" xmpMM:OriginalDocumentID="> <xmpMM:History> <rdf:Seq> <rdf:li stEvt:action="saved"'
    ' stEvt:instanceID="xmp.iid:" stEvt:when="20 stEvt:softwareAgent=" stEvt:changed="/"/>'
    ' </rdf:Seq> </xmpMM:History> <xmpMM:DerivedFrom stRef:instanceID="xmp.iid:"'
    ' stRef:documentID="xmp.did:"/> <dc:creator> <dc:rights> <dc:title> <dc:description> <rdf:Alt>'
    ' <rdf:li xml:lang="x-default"></rdf:li> </rdf:Alt> <dc:subject> <rdf:Bag> tiff:Orientation="1"'
    " tiff:XResolution tiff:ResolutionUnit exif:PixelXDimension exif:PixelYDimension"
    f' exif:ColorSpace </rdf:Description> </rdf:RDF> </x:xmpmeta>{" " * 100}\n<?xpacket end="w"?>'
)
WORDS = [
    b'<?xml version="1.0" encoding="UTF-8"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/',
    b"ImageJ=1.53\nimages=\nchannels=\nslices=\nframes=\nhyperstack=true\nunit=micron\nloop=false",
    b"P5\n255\nP6\n65535\n",
    b"Photoshop 3.0\x008BIM\x04\x04\0\0\0\0\0\x008BIM\x04\x25\0\0\0\0\0\x108BIM\x03\xed",
    b"\xff\xec\0\x11Ducky\0\x01\0\x04\0\0\0\xff\xee\0\x0eAdobe\0d\xc0\0\0\0\x01",
    b"mntrRGB XYZ acspMSFTacspAPPLIEC sRGBcprtwtptbkptrXYZgXYZbXYZdmnddmddvuedviewlumimeastech",
    b"Copyright (c) Hewlett-Packard Company Apple Inc., Adobe Systems Incorporated Display P3",
    b"IEC http://www.iec.ch\0.IEC 61966-2.1 Default RGB colour space - sRGB\0Adobe RGB (1998)",
    b",Reference Viewing Condition in IEC61966-2.1\0",
    b"CREATOR: gd-jpeg v1.0 (using IJG JPEG v62), quality = Created with GIMP",
]


def saved(array: np.ndarray, format: str, **options: object) -> bytes:
    Image.fromarray(array).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def array_headers() -> list[bytes]:
    headers = [saved(NOISE[..., 0], "BMP")[: -NOISE[..., 0].size]]  # with the palette of greys
    for array in NOISE, NOISE[..., 0].astype(np.uint16):
        tifffile.imwrite(tiff := io.BytesIO(), array)
        np.save(npy := io.BytesIO(), array)
        files = tiff.getvalue(), npy.getvalue(), saved(array, "TIFF")
        headers += [file[: -array.nbytes] for file in files]
    return [*headers, saved(NOISE, "BMP")[: -NOISE.size]]


def colour_profiles() -> list[bytes]:
    """The curve of IEC 61966-2-1 as most sRGB profiles sample it, and Little CMS's own profile."""
    level = np.linspace(0, 1, 1024)
    linear = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
    curve = b"curv" + struct.pack(">II", 0, 1024) + np.rint(65535 * linear).astype(">u2").tobytes()
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return [curve, b"ICC_PROFILE\0\x01\x01" + profile]


def exif() -> list[bytes]:
    """The tags that Exif requires, and those that most cameras add, in both byte orders."""
    blocks = []
    for order in "<>":
        tags = Image.Exif()
        tags.endian = order
        date = "2020:01:01 12:00:00"
        tags.update(
            {271: "Canon", 272: "NIKON", 274: 1, 282: 72, 283: 72, 296: 2, 306: date, 531: 1}
        )
        camera = tags.get_ifd(0x8769)
        camera.update(dict.fromkeys((0x829A, 0x829D, 0x9202, 0x9205, 0x920A), 1.0))
        camera.update(dict.fromkeys((0x8822, 0x8827, 0x9207, 0x9209, 0xA001, 0xA002, 0xA003), 1))
        camera.update(dict.fromkeys((0xA401, 0xA402, 0xA403, 0xA406), 0))
        camera.update({0x9000: b"0220", 0x9003: date, 0x9004: date, 0x9101: b"\1\2\3\0"})
        camera.update({0x9286: b"ASCII\0\0\0", 0xA000: b"0100"})
        blocks.append(tags.tobytes())
    return blocks


def outline(array: np.ndarray, **options: object) -> bytes:
    data = memoryview(saved(array, "JPEG", **options))
    return read_stream(data, find_stream(data, 0) or 0, array.size, 1)[0].outline()


def jpeg_headers() -> list[bytes]:
    """Each as the script of a segments section has it."""
    tables = (outline(NOISE, quality=quality) for quality in QUALITIES)
    headers = [whole[: whole.index(b"\xff\xc0\0\x11\x08") + 5] for whole in tables]
    named = (bytes([slot // 4 << 4 | slot % 4]) + table for slot, table in STANDARD_TABLES.items())
    headers.append(b"\xff\xdd\0\x04\xff\xdb\0\x84\0\xff\xc4\x01\xa2" + b"".join(named)[:62])
    for array, options in [
        (NOISE[..., 0], {"optimize": True}),
        (NOISE, {"progressive": True}),
        (NOISE, {"optimize": True, "subsampling": 0}),
        (NOISE, {}),
    ]:
        whole = outline(array, **options)
        frame = whole.index(b"\xff\xc2" if options.get("progressive") else b"\xff\xc0")
        headers.append(whole[frame:] + b"\x04\xff\xd9")
    for dpi in (300, 300), (96, 96), (72, 72), (0, 0):
        headers.append(varint(2 * 20) + saved(NOISE, "JPEG", dpi=dpi)[:20])
    return headers


if __name__ == "__main__":
    parts = [*array_headers(), *WORDS, XMP.encode(), *colour_profiles(), *exif(), *jpeg_headers()]
    Path(sys.argv[1]).write_bytes(b"".join(parts))
