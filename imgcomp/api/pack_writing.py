"""Write a pack from Python, one image or file at a time."""

import os
import threading
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any, Self

from numpy.typing import ArrayLike

from imgcomp.api.arrays import as_array, as_pages, axes_of, channels_of, encode_as_npy
from imgcomp.api.container import Container
from imgcomp.api.exactness import encode_sparing_codes
from imgcomp.api.files import encode_image, fingerprint_of, is_unmarked_image
from imgcomp.api.forms import Surroundings
from imgcomp.api.pack_names import HeldNames
from imgcomp.api.pack_target import pack_target
from imgcomp.api.recipe import Recipe
from imgcomp.atomic import discard_partial, partial_output
from imgcomp.errors import ImageError, OptionError, OutputError
from imgcomp.formats.blobs import chunks_of
from imgcomp.formats.container import Section
from imgcomp.formats.layout import SAMPLE_TYPES
from imgcomp.formats.model import Model
from imgcomp.formats.names import (
    PACK_SUFFIX,
    is_pack_name,
    is_safe_name,
    length_fault,
    matches,
)
from imgcomp.formats.pack.details import Details
from imgcomp.formats.pack.framing import Catalogue
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import (
    Kind,
    Record,
    file_record,
    image_record,
)
from imgcomp.formats.pack.writer import PackWriter, gather_models
from imgcomp.formats.urls import as_given, shown
from imgcomp.images import (
    Description,
    ForeignFormatError,
    SourceImage,
    format_of_extension,
    is_image_name,
)
from imgcomp.images.extensions import extension_of
from imgcomp.images.stripping import strip_file
from imgcomp.inputs.item import Input
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.permissions import make_folder
from imgcomp.system import flush_to_disk, temporary_file
from imgcomp.threads import thread_count

_FORMATS_FOR_ARRAYS = ("tiff", "npy")  # each holds any array; others decode to the usual format


class NewPack:
    """A pack that is being written. It gets its name on `close`, or at the end of a `with` block.

    Names come first in the file and are not known yet, so records wait in a nameless one beside it.
    """

    def __init__(
        self, path: str, recipe: Recipe, threads: int, *, force: bool, append: bool
    ) -> None:
        self._target = target = pack_target(path)
        self._path = target.path = target.path.absolute()
        self._recipe, self._threads, self._force = recipe, threads, force
        self._earlier: PackReader | None = None
        if append and target.exists():
            self._earlier = target.open_for_growth()
        elif target.exists() and not (force and target.is_file()):
            advice = "`force=True` replaces a pack, `append=True` adds"
            raise OutputError(f"{target.name} exists; {advice}")
        self._kept = self._earlier.header.records if self._earlier else 0
        self._model_id, self._models = gather_models(self._earlier, recipe.model, recipe.builtin_id)
        self._unused_models = set(self._models)
        self._held = HeldNames(self._record)
        if self._earlier:
            self._unused_models -= self._earlier.catalogue.models.keys()
            self._held.add_all(self._earlier)
        self._names: list[str] = []
        self._kinds, self._ends = bytearray(), array("Q", [0])
        self._lock = threading.Lock()
        make_folder(str(self._path.parent))
        with self._writing():
            self._spool = temporary_file(str(self._path.parent))

    def add(self, name: str | os.PathLike[str], content: ArrayLike | bytes) -> None:
        """`content` is an array of pixels, or the bytes of a file. After an error, nothing of it
        is in the pack, and others can still be added.
        """
        name = _checked_name(name)
        with self._lock:
            self._check_free(name)
            taken = self._held.taken_suffixes(name)
        container = None
        if isinstance(content, bytes | bytearray | memoryview):
            container = self._from_file(name, data := bytes(content), taken)
        else:
            container = self._from_pixels(name, content)
        if container is None:
            record = file_record(strip_file(data, name) if self._recipe.strip else data)
        else:
            record = image_record(container.sections, self._model_id)
        with self._lock, self._writing():  # again, since other threads may have added since
            self._check_free(name)
            if container and (suffix := container.added_extension(name)):
                self._check_free(_checked_name(name + suffix))
            self._spool.seek(self._ends[-1])
            self._spool.writelines(chunks_of(record.body))
            self._spool.flush()
            self._held.add(name, self._kept + len(self._names), record.kind)
            self._names.append(name)
            self._kinds.append(record.kind)
            self._ends.append(self._ends[-1] + len(record.body))
            if container and container.needs_model:
                self._unused_models.discard(container.model_id or "")

    def close(self) -> None:
        """Write the pack. Closing it again does nothing."""
        with self._lock:
            if not self._spool.closed:
                with self._writing(), self._spool:
                    self._write()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self.close()
        with suppress(OSError):
            self._spool.close()

    def _check_free(self, name: str) -> None:
        if self._spool.closed:
            raise OutputError(f"cannot add {name}: the pack is closed")
        if reason := self._held.clash(name):
            raise OptionError(f"cannot add {name}: {reason}")

    def _from_file(self, name: str, data: bytes, taken: tuple[str, ...]) -> Container | None:
        """None for a file that is carried as it is."""
        recipe, item = self._recipe, Input(name, name, size=len(data), data=data)
        is_marked = is_image_name(name)
        if not (is_marked or is_unmarked_image(item, recipe)):
            return None
        around = Surroundings(name, self._is_listed(name), taken_suffixes=taken)
        fingerprint = fingerprint_of(data, recipe, around.is_listed)
        with suppress(ForeignFormatError if is_marked else ImageError):
            threads = nullcontext(self._threads)
            encoded = encode_image(data, around, recipe, fingerprint, lambda _: threads)
            return Container.from_bytes(encoded.data)
        return None

    def _from_pixels(self, name: str, pixels: ArrayLike) -> Container:
        if isinstance(pixels, str | os.PathLike):
            raise OptionError(f"cannot add {name}: give pixels or a file's bytes, not a string")
        if getattr(pixels, "palette", None) is not None:  # a Pillow image
            advice = "give its file's bytes, or an array if only the indices matter"
            raise OptionError(f"cannot add {name}: it would lose its palette; {advice}")
        recipe = self._recipe.without_loss() if self._is_listed(name) else self._recipe
        if (array := as_array(pixels)).dtype not in SAMPLE_TYPES:
            return Container.from_bytes(encode_as_npy(array, recipe, self._threads))
        axes = axes_of(array.shape, recipe.options, None)
        pages, layout = as_pages(array, recipe.max_pixels, axes)
        format, sections = format_of_extension(extension_of(name)), None
        if format in _FORMATS_FOR_ARRAYS:
            sections = {Section.SOURCE: Description(format).to_bytes()}
        image = SourceImage.of_pages(pages, layout, channels_of(layout, None), Description("png"))
        return Container.from_bytes(encode_sparing_codes(image, recipe, self._threads, sections))

    def _is_listed(self, name: str) -> bool:
        return matches(name, name, self._recipe.lossless_for)

    def _record(self, number: int) -> Record:
        if self._earlier and number < self._kept:
            return self._earlier.record(number)
        start, end = self._ends[(number := number - self._kept) : number + 2]
        self._spool.seek(start)
        return Record(Kind(self._kinds[number]), self._spool.read(end - start), self._model_id)

    def _write(self) -> None:
        earlier, kept = self._earlier, []
        entries: Iterable[tuple[str, Details]] = ((name, Details()) for name in self._names)
        if earlier:
            # A file that the pack lacked has kept its name, which must not now be there twice.
            kept = [n for n, name in enumerate(earlier.names) if self._held.files.get(name, n) == n]
            entries = chain(((earlier.names[n], earlier.details[n]) for n in kept), entries)
        catalogue, count = Catalogue.of(self._model_id, entries, self._models)
        with partial_output(self._path) as file:
            writer = PackWriter(file.write, catalogue.without(self._unused_models), count)
            for number in chain(kept, range(self._kept, self._kept + len(self._names))):
                if earlier and number < self._kept:
                    writer.copy(earlier, number)
                else:
                    writer.add(self._record(number))
            writer.finish()
            flush_to_disk(file)
        try:
            self._target.publish(Path(file.name), earlier, force=self._force)
        finally:
            discard_partial(Path(file.name))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise OutputError(f"cannot write {self._target.name}: {reason}") from error


def create_pack(
    path: str | os.PathLike[str],
    model: Model | None = None,
    *,
    force: bool = False,
    append: bool = False,
    strip: bool = False,
    identical: bool = False,
    lossless_for: Iterable[str] = (),
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
    **options: Any,
) -> NewPack:
    """Start a pack, at a path or a URL. Its images are exact unless an option asks for loss.

    An existing pack is an error, unless `force` replaces it or `append` adds to it.
    """
    if not isinstance(path, str | os.PathLike) or "\0" in (path := os.fspath(path)):
        raise OptionError(f"a pack is given by its path, not as {path!r:.80}")
    if not is_pack_name(name := shown(path := as_given(path))):
        raise OptionError(f"the name of a pack ends in {PACK_SUFFIX}, and {name} does not")
    globs = [lossless_for] if isinstance(lossless_for, str) else lossless_for
    recipe = Recipe.of(
        model, options, strip=strip, identical=identical, lossless_for=globs, max_pixels=max_pixels
    )
    if recipe.options.embed_model:
        raise OptionError("`embed_model` does not apply to a pack, which holds its model once")
    return NewPack(path, recipe, thread_count(threads), force=force, append=append)


def _checked_name(name: object) -> str:
    text = Path(name).as_posix() if isinstance(name, os.PathLike) else name
    try:
        if not isinstance(text, str) or not is_safe_name(text):
            raise OptionError(f"{name!r:.80} is not a relative path that stays inside the pack")
        if fault := length_fault(text):
            raise OptionError(f"cannot add {text:.80}: {fault}")
        text.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise OptionError(f"{name!r:.80} is not valid text") from error
    return text
