"""What `Image.open` returns."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from PIL import Image, ImageFile, ImagePalette

from imgcomp.errors import DamagedFileError, ImageError
from imgcomp.pillow.document import Document, ModelLike, file_behind
from imgcomp.pillow.modes import image_in_mode, info_of, mode_of


class UnreadableError(DamagedFileError, OSError):
    """Pillow's users expect an OSError of a damaged file."""


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except (DamagedFileError, ImageError) as error:
        raise UnreadableError(str(error)) from error


class ImgcImageFile(ImageFile.ImageFile):
    """Decodes a page when its pixels are first needed.

    Until then, `model` may be set to a model or its path, and `threads` to a number.
    """

    format = "IMGC"
    format_description = "imgcomp container"
    model: ModelLike = None
    threads: int | None = None
    document: Document | None = None  # none once closed or unpickled
    _frame = 0
    _is_loaded = True

    def _open(self) -> None:
        assert self.fp is not None
        path = file_behind(self.filename or getattr(self.fp, "name", None))
        with _as_os_errors():
            self.document = document = Document(self.fp.read(), path)
        self._animation = None
        if document.source is not None and document.source.is_animation:
            # Pillow's own plugin gives the frames their timing, and the modes that users expect.
            self._animation = Image.open(io.BytesIO(document.source_bytes))
        self.n_frames = getattr(self._animation, "n_frames", document.page_count)
        self.is_animated = self.n_frames > 1
        self._turn_to(0)

    def seek(self, frame: int) -> None:
        if self.document is None:
            Image.Image.seek(self, frame)
        elif not 0 <= frame < self.n_frames:
            raise EOFError(f"there is no page {frame}")
        elif frame != self._frame:
            self._turn_to(frame)

    def tell(self) -> int:
        return self._frame

    def load(self) -> Any:
        if not self._is_loaded and self.document is not None:
            if self._animation is not None:
                frame = self._animation.copy()
                self._mode, self._size, self.palette = frame.mode, frame.size, frame.palette
                self.info.update(frame.info)
            else:
                with _as_os_errors():
                    page = self.document.page(self._frame, self.model, self.threads)
                frame = image_in_mode(page, self.mode)
            self.im, self.readonly, self._is_loaded = frame.im, 0, True
            if self._exclusive_fp:
                self._close_fp()
        return Image.Image.load(self)

    def close(self) -> None:
        self.document = None
        super().close()

    def _turn_to(self, frame: int) -> None:
        assert self.document is not None
        document, animation = self.document, self._animation
        if animation is not None:
            animation.seek(frame)
            self._mode, self._size, self.info = animation.mode, animation.size, dict(animation.info)
            self.palette = animation.palette and animation.palette.copy()
        else:
            (height, width, channels), dtype = document.form(frame)
            self._mode, self._size = mode_of(dtype, channels, document.description), (width, height)
            self.info = dict(info_of(document.description, channels).items())
            colours = document.description.first(b"PLTE")
            self.palette = ImagePalette.raw("RGB", colours) if self.mode == "P" else None
        self._frame, self._is_loaded, self._im = frame, False, None
