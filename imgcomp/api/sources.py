"""The inputs of the commands that read images, which may lie in packs."""

from contextlib import suppress
from dataclasses import replace

from imgcomp.api.container import Container, Decoding
from imgcomp.api.model_files import ModelFinder
from imgcomp.errors import BesideImagesError, Error
from imgcomp.formats.blobs import CHUNK_BYTES, Blob
from imgcomp.formats.container import Sections, read_container
from imgcomp.formats.locations import open_location
from imgcomp.images import SourceImage, is_image_name, open_image
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.signatures import format_of_content
from imgcomp.inputs.item import Input
from imgcomp.inputs.sidecars import pair_header
from imgcomp.inputs.walk import Selection, find_inputs


def find_images(selection: Selection) -> list[Input]:
    """Named files, the images in folders, and what could not be read, which is to be reported."""
    return [
        item
        for item in find_inputs(selection)
        if not item.is_file or is_image(item) or _has_samples(item)
    ]


def is_image(item: Input) -> bool:
    """By its name or its place; the content may say otherwise."""
    if item.folder is None:
        return True
    return is_image_name(item.path) if item.member is None else item.member.is_image


def _has_samples(item: Input) -> bool:
    """Scientific files often have no extension, or an ambiguous one."""
    with suppress(Error, OSError):
        if item.member is not None:  # a pack knows its images
            return False
        header = pair_header(item)
        if header or (format_of_content(next(item.chunks(), b"")) or "") in SCIENTIFIC:
            with open_image(item.source, headers_only=True, pair_header=header):
                return True
    return False


def open_input(item: Input, max_pixels: int, axes: str | None = None) -> SourceImage:
    source = unpacked(item, max_pixels).source
    image = open_image(source, max_pixels=max_pixels, axes=axes, pair_header=pair_header(item))
    if item.folder is not None and image.description.format == "npy" and image.layout is None:
        with image:
            raise BesideImagesError(image.unkeepable)
    return image


def open_container(item: Input, *, in_part: bool = False) -> Container:
    """`in_part` is as for `Container.from_bytes`."""
    return Container(*sections_of(item, in_part=in_part))


def sections_of(item: Input, *, in_part: bool = False) -> tuple[Sections, int]:
    """With the size of the file or the record that holds them."""
    if (member := item.member) is not None and member.is_image:
        return member.reader.sections(member.number, in_part=in_part), item.size
    source = source_in_part(item) if in_part else item.source
    return read_container(source, in_part=in_part), len(source)


def source_in_part(item: Input) -> Blob:
    """For reading only some of it: a large file behind a URL is not downloaded first."""
    url = item.entry and item.size > CHUNK_BYTES and item.entry.store.url_of(item.entry)
    return open_location(url) if url else item.source


def unpacked(item: Input, max_pixels: int) -> Input:
    """A pack's image as the file that `decode` would write. Any other input stays as it is."""
    if item.member is None or not item.member.is_image:
        return item
    container = open_container(item)
    data = container.file_blob(Decoding(ModelFinder().find(container, item), 1, max_pixels))
    return replace(item, data=data, size=len(data), member=None)
