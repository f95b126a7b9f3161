"""A container, opened for its pages in any order."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from imgcomp.api.container import Contents
from imgcomp.api.model_files import ModelFinder
from imgcomp.errors import ImageError, MissingModelError, OptionError
from imgcomp.formats.container import Section
from imgcomp.formats.fields import ByteReader
from imgcomp.formats.layout import Layout, read_layout, write_layout
from imgcomp.formats.model import Model, load_model
from imgcomp.formats.names import MODEL_SUFFIX
from imgcomp.images import Description, SourceImage, open_image
from imgcomp.inputs.item import Input
from imgcomp.threads import thread_count

ModelLike = Model | str | os.PathLike[str] | None

_finder = ModelFinder(None)  # shared, so that a collection's model is loaded once


def as_model(model: ModelLike) -> Model | None:
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if model is not None and not isinstance(model, Model):
        raise OptionError(f"the model must be a Model or a path, not a {type(model).__name__}")
    return model


def file_behind(name: Any) -> Path | None:
    """A stream's name may also be a number, `<stdout>` or that of an archive's member."""
    if not isinstance(name, str | bytes | os.PathLike):
        return None
    path = Path(os.fsdecode(name)).absolute()
    return path if path.is_file() else None


class Document:
    """`shape` and `dtype` are those of `imgcomp.decode`'s array. Opening decodes nothing."""

    def __init__(self, data: bytes, path: Path | None) -> None:
        self.data, self.path = data, path
        self._contents = contents = Contents.from_bytes(data)
        self.model_id = contents.model_id
        self.stored = None if contents.stored is None else bytes(contents.stored)
        self.source: SourceImage | None = None
        if contents.layout is None:
            self.source = open_image(self.stored or b"", max_pixels=sys.maxsize, headers_only=True)
            self._next_index, self._stream = 0, self.source.pages()
        else:
            reader = ByteReader(contents.sections[Section.PIXELS])
            self._parts = reader.parts(read_layout(reader)[0].pages)
        form = contents.layout or self.source
        assert form is not None
        self.shape, self.dtype = form.shape, form.dtype
        self.page_count = self.shape[0] if len(self.shape) == 4 else 1
        self.height, self.width, self.channels = (*self.shape[-3:], 1)[:3]
        self.description = contents.description or Description("png")

    @property
    def is_beyond_pages(self) -> bool:
        """Whether it stores an animation, or pages that differ."""
        return self.source is not None and (self.source.is_animation or self.source.is_ragged)

    def page(self, index: int, model: ModelLike, threads: int | None) -> np.ndarray:
        """As (H, W, C). The caller has checked the size."""
        if self.source is not None:
            return self._stored_page(self.source, index)
        from imgcomp.pipeline.pages import decode_pages  # opening must not wait for numba

        layout = Layout((self.height, self.width, self.channels), self.dtype)
        alone = write_layout(layout, self.model_id) + self._parts[index]
        sections = dict(self._contents.sections) | {Section.PIXELS: memoryview(alone)}
        found = as_model(model) or self._find_model()
        (page,) = decode_pages(sections, found, threads=thread_count(threads), max_pixels=2**62)
        return page

    def _stored_page(self, source: SourceImage, index: int) -> np.ndarray:
        if index < self._next_index:
            self._next_index, self._stream = 0, source.pages()
        pages: Iterator[np.ndarray] = islice(self._stream, index - self._next_index, None)
        self._next_index = index + 1
        if (page := next(pages, None)) is None:
            raise ImageError(f"the file holds no pixels that can be read: {source.unkeepable}")
        return page

    def _find_model(self) -> Model | None:
        if self.path is None:
            return None
        try:
            return self._contents.find_model(_finder, Input(str(self.path), self.path.name))
        except MissingModelError as error:
            raise MissingModelError(
                f"{self.path} needs {self.model_id}{MODEL_SUFFIX}, which is not in its folder or "
                "one above; put it there, or give it as `model`"
            ) from error
