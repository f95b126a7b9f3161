"""What stays of a coded image's description."""

from dataclasses import replace

from imgcomp.images.description import HEADER, TIFF_TAGS, Description, Record
from imgcomp.images.metadata import Metadata
from imgcomp.images.stripping import tags
from imgcomp.images.stripping.bmp import without_gap
from imgcomp.images.stripping.marks import check_format
from imgcomp.images.stripping.refusal import UnstrippableError, refusal
from imgcomp.images.stripping.texts import kept_xmp
from imgcomp.images.tiff_directory import ORIENTATION, parse_exif

_COLOUR_CHUNKS = {b"PLTE", b"tRNS", b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"sBIT"}
_COLOUR_CHUNKS |= {b"mDCV", b"cLLI"}
KEPT_CHUNKS = _COLOUR_CHUNKS | {b"bKGD", b"pHYs", b"sCAL", b"pCAL", b"oFFs", b"sTER"}


def stripped(description: Description) -> Description:
    """With only what gives the samples meaning: orientation, colour, axes, scale and place."""
    try:
        check_format(description.format)
    except UnstrippableError as reason:
        raise refusal(str(reason)) from None
    bare = _reduced(description, KEPT_CHUNKS, tags.kept_field)
    if bare.format != "bmp":
        return bare
    records = ((name, without_gap(head) if name == HEADER else head) for name, head in bare.records)
    return replace(bare, records=tuple(records))


def holds_essentials(kept: Description, source: Description) -> bool:
    """Whether `kept` is the unstripped `source` as this release strips it, or as 0.1.0 did."""
    return kept == stripped(source) or kept == _reduced(source, _COLOUR_CHUNKS, tags.samples_field)


def appearance(metadata: Metadata) -> Metadata:
    """EXIF and XMP that only keep the picture the same way up and in the same colours."""
    dialect, directory = parse_exif(metadata.exif)
    kept = tags.kept_directory(tags.appearance_field, dialect, directory)
    return Metadata(
        exif=dialect.to_exif(kept) if kept else b"",
        xmp=b"" if ORIENTATION in directory else kept_xmp(metadata.orientation),
    )


def _reduced(description: Description, chunks: set[bytes], rule: tags.Rule) -> Description:
    records: list[Record] = []
    for name, content in description.records:
        if name == TIFF_TAGS:
            dialect, directory = parse_exif(content)
            records.append((name, dialect.to_exif(tags.kept_directory(rule, dialect, directory))))
        elif name in chunks or name.startswith(b"."):
            records.append((name, content))
    if description.format != "tiff":
        records += appearance(Metadata.of(description)).to_records()
    return replace(description, records=tuple(records))
