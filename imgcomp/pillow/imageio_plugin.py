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

from imgcomp.api.arrays import as_array
from imgcomp.atomic import atomic_output
from imgcomp.errors import ImageError, OptionError
from imgcomp.formats.container import MAGIC
from imgcomp.formats.layout import Layout
from imgcomp.formats.names import CONTAINER_SUFFIX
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
        document = self._open(as_model(options.get("model")))
        if document.bare_array is not None:
            return document.bare_array
        frames = list(self.iter(**options))
        is_changed = options.get("mode") or options.get("rotate")
        if index is None and (layout := self._own_layout()) and not is_changed:
            return layout.from_stack(np.stack(frames))
        if index is None and not self._is_batch():
            return frames[0]
        if len({(frame.shape, frame.dtype) for frame in frames}) > 1:
            raise ImageError("its pages differ in size or type; give an index")
        return np.stack(frames)

    def iter(self, *, model: ModelLike = None, **options: Any) -> Iterator[np.ndarray]:
        indices = range(self._open(model := as_model(model)).page_count)
        return (self._frame(index, model=model, **options) for index in indices)

    def properties(self, index: Index = None) -> ImageProperties:
        count = (document := self._open()).page_count
        if (array := document.bare_array) is not None:
            return ImageProperties(array.shape, array.dtype)
        if index is None and (layout := self._own_layout()):
            is_batch = layout.axes[0] in "TZ"
            return ImageProperties(
                layout.shape, layout.dtype, layout.shape[0] if is_batch else None, is_batch
            )
        (height, width, channels), dtype = document.form(index if isinstance(index, int) else 0)
        pixel = self._as_seen(np.zeros((1, 1, channels), dtype))
        shape = height, width, *pixel.shape[2:]
        if index is ... or (index is None and self._is_batch()):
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
        array = as_array(ndimage)
        if (is_batch or isinstance(ndimage, list)) and array.ndim == 3 and not options.get("axes"):
            array = array[..., None]
        request = self.request
        path = Path(request.filename) if request._uri_type == URI_FILENAME else None
        data = encode_array(array, [], options, path)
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

    def _is_batch(self) -> bool:
        layout = (document := self._open()).layout
        return document.page_count > 1 or (layout is not None and "Z" in layout.axes)

    def _own_layout(self) -> Layout | None:
        """If it was written with axes of its own."""
        layout = self._open().layout
        return layout if layout is not None and not layout.has_usual_axes else None

    def _as_seen(self, page: np.ndarray) -> np.ndarray:
        """As imageio gives other formats: a palette looked up, and one bit as bool."""
        description = (document := self._open()).description
        if palette_of(description, page.shape[2]) is not None:
            return expand(page, description)
        page = page.astype(bool) if description.depth == 1 else page
        is_grey = page.shape[2] == 1 and (
            document.layout is None or "C" not in document.layout.axes
        )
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
