"""What stays of a coded image's metadata."""

from dataclasses import replace

from imgcomp.images import directory as tags
from imgcomp.images.description import TIFF_TAGS, Description, Record
from imgcomp.images.directory import Dialect, Directory, Field, parse_exif
from imgcomp.images.metadata import SAMPLE_TAGS, Metadata

_COLOUR_CHUNKS = {b"PLTE", b"tRNS", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"sBIT"}
_COLOUR_CHUNKS |= {b"mDCV", b"cLLI"}
_COLOUR_TAGS = {tags.ORIENTATION, 290, 291, 301, 318, 319, 342, 34675, 40961, 42240}
_ORIENTATION_PACKET = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="%d"/>'
    b"</rdf:RDF></x:xmpmeta>"
)


def stripped(description: Description) -> Description:
    """Without metadata, but for what keeps the picture the same way up and in the same colours."""
    records: list[Record] = []
    for name, content in description.records:
        if name == TIFF_TAGS:
            dialect, directory = parse_exif(content)
            kept = _appearance_tags(dialect, directory, _COLOUR_TAGS | SAMPLE_TAGS)
            records.append((name, dialect.to_exif(kept)))
        elif name in _COLOUR_CHUNKS or not name.isalpha():
            records.append((name, content))
    if description.format != "tiff":
        metadata = Metadata.of(description)
        dialect, directory = parse_exif(metadata.exif)
        kept = _appearance_tags(dialect, directory, _COLOUR_TAGS)
        turn = 1 if tags.ORIENTATION in directory else metadata.orientation
        records += Metadata(
            exif=dialect.to_exif(kept) if kept else b"",
            xmp=_ORIENTATION_PACKET % turn if turn != 1 else b"",
        ).to_records()
    return replace(description, records=tuple(records))


def _appearance_tags(dialect: Dialect, directory: Directory, codes: set[int]) -> Directory:
    """The tags among `codes`, less those that only say upright or sRGB."""
    upright = srgb = dialect.field(tags.SHORT, 1)
    defaults = {tags.ORIENTATION: upright, 40961: srgb, 1: Field(tags.ASCII, b"R98\0")}
    # Cameras mark Adobe RGB by tag 1 of the interoperability directory.
    inner_codes = {tags.EXIF: codes, tags.INTEROPERABILITY: {1}}
    kept: Directory = {}
    for code, field in directory.items():
        if isinstance(field, dict):
            if inner := _appearance_tags(dialect, field, inner_codes.get(code, set())):
                kept[code] = inner
        elif code in codes and field != defaults.get(code):
            kept[code] = field
    return kept
