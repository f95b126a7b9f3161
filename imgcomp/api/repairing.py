"""Make a sound container of what is left of a damaged one."""

import operator
import sys
from contextlib import suppress

from imgcomp.api.container import Container, Decoding
from imgcomp.errors import DamagedFileError, Error
from imgcomp.formats.blobs import Blob
from imgcomp.formats.container import (
    CHECKSUM_BYTES,
    Section,
    container_blob,
    matches_checksum,
    stated_checks,
    with_checks,
)
from imgcomp.formats.model import Model
from imgcomp.formats.salvage import Found, salvage, sections_found, without_tiles
from imgcomp.formats.tiff import TiffSection
from imgcomp.formats.tiles import named_model, read_tiles
from imgcomp.images import Description, open_image
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.excerpts import describe_excerpt


def repaired_container(data: Blob, model: Model | None) -> Container:
    """Its `losses` say what it lacks. `model` stands in for an embedded one that is damaged."""
    if matches_checksum(data):
        return Container.from_bytes(data)
    if (container := repaired(sections_found(data), data[:-CHECKSUM_BYTES], model)) is None:
        raise DamagedFileError(
            "nothing can be saved: that takes a stack or a large image, which are kept in tiles, "
            "and one of the two copies of its head"
        )
    return container


def repaired(found: Found, data: Blob, model: Model | None) -> Container | None:
    """`salvage` explains the arguments. Of its sections, this keeps those that are still of use."""
    if (sections := salvage(found, data)) is None:
        return None
    stated, how = stated_checks(found).keys() | found.keys(), Decoding(model)
    model_id = named_model(sections[Section.PIXELS])
    if Section.MODEL in stated and model is not None and model.id == model_id:
        sections.setdefault(Section.MODEL, model.to_embedded_bytes())
    if Section.SEGMENTS not in sections:
        sections.pop(Section.TIFF, None)
        description = Container(sections).description
        if description and description.format in SCIENTIFIC:  # it cannot do without its header
            del sections[Section.SOURCE]
    elif Section.TIFF in stated and Section.TIFF not in sections:
        with suppress(Error):
            mended = sections | {Section.TIFF: _mended_tiff(found.get(Section.TIFF, b""))}
            Container(mended).tiff_file(how)  # a trial, since its list of images has no checksum
            return Container(with_checks(mended))
        hollow = Container({Section.SEGMENTS: sections.pop(Section.SEGMENTS)})
        if (tags := _description_of(hollow, how)) is not None:
            pages = read_tiles(sections[Section.PIXELS]).head.grid.layout.pages
            sections[Section.SOURCE] = describe_excerpt(tags, pages).to_bytes()
    elif Section.SOURCE not in sections:
        is_tiff = Section.TIFF in sections
        source = Description("tiff") if is_tiff else _description_of(Container(sections), how)
        if source is None:
            del sections[Section.SEGMENTS]
        else:
            sections[Section.SOURCE] = source.to_bytes()
    return Container(with_checks(sections))


def _mended_tiff(damaged: Blob) -> Blob:
    """Overviews, masks and further series have containers of their own, which are repaired."""
    section = TiffSection.from_bytes(damaged)
    images = [
        image
        if image.samples is None or matches_checksum(image.samples)
        else image._replace(samples=_mended_samples(image.samples))
        for image in section.images
    ]
    if all(map(operator.is_, images, section.images)):
        raise DamagedFileError("its list of images is damaged")
    return section._replace(images=images).to_blob()


def _mended_samples(data: Blob) -> Blob:
    found = sections_found(data)
    sections = salvage(found, data[:-CHECKSUM_BYTES])
    return container_blob(
        sections or {Section.PIXELS: without_tiles(found.get(Section.PIXELS, b""))}
    )


def _description_of(file: Container, how: Decoding) -> Description | None:
    """From the headers of the file that a container holds."""
    with (
        suppress(Error),
        open_image(file.file_blob(how), max_pixels=sys.maxsize, headers_only=True) as image,
    ):
        return image.description
    return None
