"""Random access to the images in a pack."""

import operator
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import repeat
from typing import Any, Self, SupportsIndex

import numpy as np

from imgcomp.api.container import Container, Decoding, Fidelity
from imgcomp.api.lazy_array import LazyArray
from imgcomp.api.small_images import learned
from imgcomp.coders.protocol import SMALL_BYTES
from imgcomp.errors import DamagedFileError, ImageError, NotInPackError, OptionError
from imgcomp.formats.locations import Location, path_of
from imgcomp.formats.model import Model, check_model
from imgcomp.formats.pack.frames import framed_size, kinds_of
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, plain_parts
from imgcomp.formats.urls import shown
from imgcomp.images import is_image_name
from imgcomp.images.modes import MODES, Converter
from imgcomp.options import DEFAULT_MAX_PIXELS, check_max_pixels
from imgcomp.pipeline.shortcuts import Shortcuts
from imgcomp.system import with_slashes
from imgcomp.threads import map_threads, thread_count

_THREADED_BYTES = 2048  # of a record, on average


class Pack:
    """A sequence of arrays, which can also be indexed by name.

    Threads and forked processes may share it, and a pickled one opens the file again.
    """

    def __init__(
        self,
        path: Location,
        model: Model | None,
        threads: int,
        max_pixels: int,
        mode: str | None = None,
    ) -> None:
        check_model(model)
        check_max_pixels(max_pixels)
        if mode not in (None, *MODES):
            raise OptionError(f"`mode` must be None or one of {', '.join(MODES)}, not {mode!r}")
        self._mode = mode
        self._given, self._threads, self._max_pixels = model, thread_count(threads), max_pixels
        try:
            self._reader = reader = PackReader(path)
        except OptionError as error:
            raise DamagedFileError(f"cannot read the pack: {error}") from error
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise DamagedFileError(f"cannot read the pack {path_of(path)}: {reason}") from error
        self._location = reader.path or path
        if reader.faults:
            warnings.warn(f"{reader.name}: {'; '.join(reader.faults)}", stacklevel=3)
        is_image = kinds_of(reader.heads) >= Kind.STORED
        for number in np.flatnonzero(np.asarray(reader.offsets) == 0):
            is_image[number] = is_image_name(reader.names[number])  # so no other changes its place
        self._numbers = np.flatnonzero(is_image).data
        self._shortcuts = Shortcuts()

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, key: SupportsIndex | str) -> np.ndarray:
        number = self._number(key)
        return self._pixels(number, self._reader.body(number), self._threads)

    def read_many(self, indices: Iterable[SupportsIndex | str]) -> list[np.ndarray]:
        """The images at these indices or names, in that order.

        A remote pack's requests are sent together, and the pack's threads share the images.
        """
        if isinstance(indices, str | bytes) or not isinstance(indices, Iterable):
            raise OptionError(f"`read_many` takes several indices or names, not {indices!r:.80}")
        numbers = list(map(self._number, indices))
        bodies, threads = self._reader.bodies(numbers), self._threads
        # A thumbnail is done sooner than a thread could be woken for it.
        if 1 < threads <= len(numbers) and sum(map(len, bodies)) > _THREADED_BYTES * len(bodies):
            records = zip(numbers, bodies, strict=True)
            return map_threads(lambda record: self._pixels(*record, 1), records, threads)
        return list(map(self._pixels, numbers, bodies, repeat(threads)))

    __getitems__ = read_many  # PyTorch's DataLoader asks for a batch by this name

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, name: object) -> bool:
        with suppress(NotInPackError):
            return isinstance(name, str) and self._reader.kind(self._number(name)).is_image
        return False

    @cached_property
    def names(self) -> list[str]:
        """Of the images, in order, as their source files had them."""
        return list(map(self._reader.names.__getitem__, self._numbers))

    @cached_property
    def other_names(self) -> list[str]:
        """Of the files that were carried along."""
        reader, carried = self._reader, (Kind.FILE, Kind.DEFLATED)
        return [name for number, name in enumerate(reader.names) if reader.kind(number) in carried]

    @cached_property
    def model(self) -> Model | None:
        """None stands for the built-in one."""
        return self._model_named(self._reader.catalogue.model_id)

    def read_bytes(self, name: str) -> bytes:
        """A file that the pack holds byte for byte: a carried one, or an image such as a JPEG."""
        if not self._reader.kind(number := self._number(name)).is_image:
            return b"".join(self._reader.file_chunks(number))
        container, how = self._image(number)
        if container.fidelity is not Fidelity.BYTES:
            raise ImageError(f"{name} has pixels but no bytes: index the pack, or use image_file")
        return container.file_bytes(how)

    def image_file(self, key: SupportsIndex | str) -> bytes:
        """The file that the command `decode` would write, with its palette and metadata."""
        container, how = self._image(self._number(key))
        return container.file_bytes(how)

    def open_array(self, key: SupportsIndex | str) -> LazyArray:
        """An image of which only the parts that are indexed get read, while the pack is open."""
        return LazyArray(partial(self._in_part, key))

    def close(self) -> None:
        self._reader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._location, self._given, self._threads, self._max_pixels, self._mode
        return _reopen, (arguments, self._reader.size)

    def __repr__(self) -> str:
        return f"<imgcomp.Pack {shown(self._reader.path)!r}, {len(self):,} images>"

    def _pixels(self, number: int, body: bytes, threads: int) -> np.ndarray:
        data = plain_parts(self._reader.heads[number], body) if len(body) <= SMALL_BYTES else None
        if data is not None and (pixels := self._shortcuts.decode(data)) is not None:
            return pixels
        container, how = self._image(number, body)
        how, mode = how._replace(threads=threads), self._mode
        if container.layout is None and mode is not None:
            with container.open_source(how) as image:
                if (page := next(image.pages(), None)) is None:
                    raise ImageError(f"the file holds no pixels to read: {image.unkeepable}")
                return Converter(image.description, mode)(np.require(page, requirements="W"))
        convert = None if mode is None else Converter(container.metadata(how), mode)
        pixels = None if data is None else learned(self._shortcuts, data, container, how, convert)
        if pixels is not None:
            return pixels
        if convert is None:
            return container.array(how)
        container.warn_of_losses()
        return convert(next(container.pages(how, [0])))

    def _in_part(self, key: SupportsIndex | str) -> tuple[Container, Decoding]:
        return self._image(self._number(key), in_part=True)

    def _image(
        self, number: int, body: bytes | None = None, *, in_part: bool = False
    ) -> tuple[Container, Decoding]:
        """An image that needs no model opens even if the pack's is damaged."""
        if self._reader.offsets[number] and not self._reader.kind(number).is_image:
            name = self._reader.names[number]
            raise ImageError(f"{name} is not one of the pack's images; read_bytes returns it")
        container = Container(
            self._reader.sections(number, body, in_part=in_part),
            framed_size(self._reader.heads[number]),
        )
        model = self._model_named(container.model_id or "") if container.needs_model else None
        return container, Decoding(model, self._threads, self._max_pixels)

    def _model_named(self, model_id: str) -> Model | None:
        if self._given is not None and self._given.id == model_id:
            return self._given
        return self._reader.model_named(model_id)

    def _number(self, key: Any) -> int:
        try:
            return self._numbers[operator.index(key)]
        except IndexError:
            raise NotInPackError(f"the pack has {len(self):,} images, so none at {key}") from None
        except TypeError:
            if not isinstance(key, str | os.PathLike):
                raise OptionError(f"a pack takes an index or a name, not {key!r}") from None
        reader = self._reader
        number = reader.number_of(key if isinstance(key, str) else with_slashes(os.fspath(key)))
        if number is None or (reader.offsets[number] and reader.kind(number) <= Kind.FOLDER):
            raise NotInPackError(f"the pack holds no file named {key}")
        return number


def open_pack(
    path: Location,
    model: Model | None = None,
    *,
    mode: str | None = None,
    threads: int = 1,
    max_pixels: int = DEFAULT_MAX_PIXELS,
) -> Pack:
    """Open a pack that `imgcomp encode` wrote, from a path, a URL, a binary file or bytes.

    With a `mode`, "L", "RGB" or "RGBA", each image is upright, 8-bit and of one page.
    `model` can stand in for a damaged copy in it.
    """
    return Pack(path, model, threads, max_pixels, mode)


def _reopen(arguments: tuple[Any, ...], size: int) -> Pack:
    pack = Pack(*arguments)
    if pack._reader.size != size:  # its indices would mean other images
        raise DamagedFileError(f"{pack._reader.name} has changed since it was opened")
    return pack
