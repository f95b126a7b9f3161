"""A plugin of imageio's own, since Pillow's modes hold neither deep colour nor many bands."""

import io
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import EllipsisType
from typing import Any

import numpy as np
from imageio.core.request import URI_BYTES, URI_FILE, URI_FILENAME, InitializationError, IOMode
from imageio.core.v3_plugin_api import ImageProperties, PluginV3
from PIL import ExifTags, Image, ImageOps

from imgcomp.atomic import atomic_output
from imgcomp.errors import ImageError, OptionError
from imgcomp.formats.container import MAGIC
from imgcomp.formats.layout import Layout
from imgcomp.formats.names import CONTAINER_SUFFIX
from imgcomp.images.description import DEPTH
from imgcomp.images.samples import expand, palette_of
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.pillow.document import Document, ModelLike, as_model, file_behind
from imgcomp.pillow.image_file import ImgcImageFile
from imgcomp.pillow.modes import info_of
from imgcomp.pillow.saving import encode_array

Index = int | EllipsisType | None


class ImgcompPlugin(PluginV3):
    _is_written = False
    _document: Document | None = None

    def __init__(self, request: Any) -> None:
        self._is_ours = False
        super().__init__(request)
        if request.extension != CONTAINER_SUFFIX and not self._has_signature():
            raise InitializationError("not an imgcomp file")
        self._is_ours = True

    def close(self) -> None:
        if self._is_ours:  # otherwise the request has passed to another plugin
            super().close()

    def read(self, *, index: Index = None, **options: Any) -> np.ndarray:
        """With no index, every page, in the shape that was written."""
        if isinstance(index, int | np.integer):
            return self._frame(int(index), **options)
        frames = list(self.iter(**options))
        if index is None and len(frames) == 1 and self._open().axes < 4:
            return frames[0]
        if len({(frame.shape, frame.dtype) for frame in frames}) > 1:
            raise ImageError("its pages differ in size or type; give an index")
        return np.stack(frames)

    def iter(self, *, model: ModelLike = None, **options: Any) -> Iterator[np.ndarray]:
        indices = range(self._open(model := as_model(model)).page_count)
        return (self._frame(index, model=model, **options) for index in indices)

    def properties(self, index: Index = None) -> ImageProperties:
        count = (document := self._open()).page_count
        (height, width, channels), dtype = document.form(index if isinstance(index, int) else 0)
        pixel = self._as_seen(np.zeros((1, 1, channels), dtype))
        shape = height, width, *pixel.shape[2:]
        if index is ... or (index is None and (count > 1 or document.axes == 4)):
            return ImageProperties((count, *shape), pixel.dtype, count, is_batch=True)
        return ImageProperties(shape, pixel.dtype)

    def metadata(self, index: Index = None, exclude_applied: bool = True) -> dict[str, Any]:
        """As Pillow's `info`, with the EXIF tags by name. The orientation is never applied."""
        info = info_of(self._open().description, self._open().form(0).shape[2])
        exif = Image.Exif()
        exif.load(info.get("exif", b""))
        return info | {ExifTags.TAGS[tag]: exif[tag] for tag in exif if tag in ExifTags.TAGS}

    def write(self, ndimage: Any, *, is_batch: bool = False, **options: Any) -> bytes | None:
        """A list, or with `is_batch` an array's first axis, makes pages."""
        if self._is_written:
            raise OptionError("a container is written at once; give all its pages as a list")
        try:
            array = np.asarray(ndimage)
        except ValueError as error:
            raise ImageError(f"the pixels are not an array: {error}") from error
        if (is_batch or isinstance(ndimage, list)) and array.ndim == 3:
            array = array[..., None]
        records = [(DEPTH, b"\1")] if array.dtype == bool else []
        array = array.astype(np.uint8 if records else array.dtype.newbyteorder("="), copy=False)
        request = self.request
        path = Path(request.filename) if request._uri_type == URI_FILENAME else None
        data = encode_array(array, records, options, path)
        self._is_written = True
        if path is None:
            request.get_file().write(data)
        else:
            with atomic_output(path.resolve()) as file:
                file.write(data)
        return data if request._uri_type == URI_BYTES else None

    def _open(self, model: ModelLike = None) -> Document:
        if self._document is None:
            file = self.request.get_file()
            self._document = Document(file.read(), file_behind(getattr(file, "name", None)), model)
        return self._document

    @cached_property
    def _image(self) -> ImgcImageFile:
        return ImgcImageFile(io.BytesIO(self._open().data), str(self._open().path or ""))

    def _frame(
        self,
        index: int,
        *,
        model: ModelLike = None,
        mode: str | None = None,
        rotate: bool = False,
        threads: int | None = None,
        max_pixels: int = DEFAULT_MAX_PIXELS,
    ) -> np.ndarray:
        document = self._open(model)
        shape, dtype = document.form(index := range(document.page_count)[index])
        Layout(shape, np.dtype(np.uint8)).check_limit(max_pixels)
        if mode is None and not rotate:
            return self._as_seen(document.page(index, model, threads))
        self._image.model, self._image.threads = model, threads
        self._image.seek(index)
        image = ImageOps.exif_transpose(self._image) if rotate else self._image
        if dtype != np.uint8 and mode not in (None, image.mode, "I", "F"):
            raise OptionError(f"mode {mode} would clip samples of {dtype}")
        if mode is None and image.mode == "P":
            mode = "RGBA" if image.has_transparency_data else "RGB"
        return np.array(image if mode in (None, image.mode) else image.convert(mode))

    def _as_seen(self, page: np.ndarray) -> np.ndarray:
        """As imageio gives other formats: a palette looked up, and one bit as bool."""
        description = (document := self._open()).description
        if palette_of(description, page.shape[2]) is not None:
            return expand(page, description)
        page = page.astype(bool) if description.depth == 1 else page
        is_grey = page.shape[2] == 1 and (document.axes == 2 or document.is_ragged)
        return page[..., 0] if is_grey else page

    def _has_signature(self) -> bool:
        """Looks only where that costs nothing, since imageio asks this of every unknown source."""
        request: Any = self.request
        if request.mode.io_mode is not IOMode.read:
            return False
        if request._uri_type == URI_BYTES:
            return bool(request.firstbytes.startswith(MAGIC))
        if request._uri_type == URI_FILE:
            if not getattr(file := request.raw_uri, "seekable", bool)():
                return False
            position, start = file.tell(), file.read(len(MAGIC))
            file.seek(position)
            return bool(start == MAGIC)
        if request._uri_type == URI_FILENAME and (path := file_behind(request.filename)):
            with path.open("rb") as file:
                return file.read(len(MAGIC)) == MAGIC
        return False
