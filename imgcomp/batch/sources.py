"""The inputs of the commands that only look at images."""

from imgcomp.batch.inputs import Input, Selection, find_inputs
from imgcomp.images import SourceImage, is_image_name, open_image


def find_images(selection: Selection) -> list[Input]:
    """Named files, the images in folders, and what could not be read, which is to be reported."""
    return [
        item
        for item in find_inputs(selection)
        if not item.is_file or item.folder is None or is_image_name(item.path)
    ]


def open_input(item: Input, max_pixels: int) -> SourceImage:
    return open_image(item.source, max_pixels=max_pixels)
