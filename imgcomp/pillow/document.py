"""A container, opened for its pages in any order."""

import os
import sys
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from imgcomp.api.container import Container, Decoding
from imgcomp.api.model_files import ModelFinder
from imgcomp.errors import ImageError, OptionError
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model, load_model
from imgcomp.images import SourceImage, open_image, read_array
from imgcomp.images.source import PageForm
from imgcomp.inputs.item import Input
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.threads import thread_count

ModelLike = Model | str | os.PathLike[str] | None

_finder = ModelFinder()  # shared, so that a collection's model is loaded once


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
    """Opening decodes no pixels, though it does restore a file that is kept as its bytes."""

    def __init__(self, data: bytes, path: Path | None, model: ModelLike = None) -> None:
        self.data, self.path = data, path
        self._container = container = Container.from_bytes(data)
        container.warn_of_losses()
        self.source: SourceImage | None = None
        self.layout: Layout | None
        if (layout := container.layout) is not None:
            self.layout, self.page_count = layout, layout.pages
            self.description = container.metadata(
                self._decoding(model, None) if container.tiff else Decoding()
            )
            return
        how = self._decoding(model, None)._replace(max_pixels=DEFAULT_MAX_PIXELS)
        self.source_bytes = container.file_bytes(how)
        self.source = open_image(self.source_bytes, max_pixels=sys.maxsize, headers_only=True)
        self.layout, self.page_count = self.source.layout, self.source.page_count
        self.description = self.source.description
        self._next_index, self._stream = 0, self.source.pages()

    @cached_property
    def bare_array(self) -> np.ndarray | None:
        """That of a `.npy` file which has no pages, such as one of records."""
        is_bare = self.layout is None and self.description.format == "npy"
        return read_array(self.source_bytes) if is_bare else None

    def form(self, index: int) -> PageForm:
        if self.source is not None:
            return self.source.page_form(index)
        layout = self._container.layout
        assert layout is not None
        return PageForm(layout.page_shape, layout.dtype)

    def page(self, index: int, model: ModelLike, threads: int | None) -> np.ndarray:
        """As (H, W, C). The caller has checked the size."""
        if self.source is None:
            return next(self._container.pages(self._decoding(model, threads), [index]))
        if index < self._next_index:
            self._next_index, self._stream = 0, self.source.pages()
        pages: Iterator[np.ndarray] = islice(self._stream, index - self._next_index, None)
        self._next_index = index + 1
        if (page := next(pages, None)) is None:
            raise ImageError(f"the file holds no pixels that can be read: {self.source.unkeepable}")
        return page

    def _decoding(self, given: ModelLike, threads: int | None) -> Decoding:
        model = as_model(given)
        if model is None and self.path is not None:
            model = _finder.find(self._container, Input(str(self.path), self.path.name))
        return Decoding(model, thread_count(threads), sys.maxsize)
