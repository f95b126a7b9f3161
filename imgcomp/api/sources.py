"""The inputs of the commands that read images, which may lie in packs."""

from dataclasses import replace

from imgcomp.api.container import Container, Decoding
from imgcomp.api.model_files import ModelFinder
from imgcomp.images import SourceImage, is_image_name, open_image
from imgcomp.inputs.item import Input
from imgcomp.inputs.pack_members import sections_of
from imgcomp.inputs.walk import Selection, find_inputs


def find_images(selection: Selection) -> list[Input]:
    """Named files, the images in folders, and what could not be read, which is to be reported."""
    return [item for item in find_inputs(selection) if not item.is_file or is_image(item)]


def is_image(item: Input) -> bool:
    """By its name or its place; the content may say otherwise."""
    if item.folder is None:
        return True
    return is_image_name(item.path) if item.member is None else item.member.is_image


def open_input(item: Input, max_pixels: int) -> SourceImage:
    return open_image(unpacked(item, max_pixels).source, max_pixels=max_pixels)


def open_container(item: Input) -> Container:
    if item.member is not None and item.member.is_image:
        return Container(sections_of(item.member), item.size)
    return Container.from_bytes(item.read())


def unpacked(item: Input, max_pixels: int) -> Input:
    """A pack's image as the file that `decode` would write. Any other input stays as it is."""
    if item.member is None or not item.member.is_image:
        return item
    container = open_container(item)
    data = container.file_bytes(Decoding(ModelFinder().find(container, item), 1, max_pixels))
    return replace(item, data=data, size=len(data), member=None)
