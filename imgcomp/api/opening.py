"""Open a container, or a pack's member, wherever it lies."""

import os
from functools import partial

from imgcomp.api.container import Container, Decoding
from imgcomp.api.lazy_array import LazyArray
from imgcomp.api.model_files import ModelFinder
from imgcomp.api.pack import Pack
from imgcomp.formats.locations import Location, open_location, path_of
from imgcomp.formats.model import Model, check_model, read_model
from imgcomp.formats.names import MODEL_SUFFIX, pack_in
from imgcomp.formats.remote import Remote
from imgcomp.formats.urls import is_url, shown, with_credentials_of
from imgcomp.inputs.item import Input
from imgcomp.options import DEFAULT_MAX_PIXELS, check_max_pixels
from imgcomp.threads import thread_count


def open_array(
    source: Location,
    model: Model | None = None,
    *,
    threads: int | None = None,
    max_pixels: int = DEFAULT_MAX_PIXELS,
) -> LazyArray:
    """Open a container as an array that reads and decodes only the parts that are indexed.

    `source` is a path, a URL, a binary file or bytes; `set.imgp/a.png` names a pack's member.
    `max_pixels` limits each page of what is read at once, not the image.
    """
    check_model(model)
    check_max_pixels(max_pixels)
    threads = thread_count(threads)
    if (path := path_of(source)) is not None:
        source = path if is_url(path) else os.path.abspath(path)  # noqa: PTH100
    elif isinstance(source, bytearray | memoryview):
        source = bytes(source)
    return LazyArray(partial(_open, source, Decoding(model, threads, max_pixels)))


def _open(source: Location, how: Decoding) -> tuple[Container, Decoding]:
    path = path_of(source)
    pack = path and pack_in(name := shown(path))
    if path and pack and (is_url(pack) or os.path.isfile(pack)):  # noqa: PTH113
        return Pack(with_credentials_of(path, pack), *how)._in_part(name[len(pack) + 1 :])
    container = Container.from_bytes(open_location(source), in_part=True)
    is_given = how.model is not None and how.model.id == container.model_id
    if is_given or not container.needs_model or path is None:
        return container, how
    if not is_url(path):
        model = ModelFinder(how.model).find(container, Input(path, ""))
        return container, how._replace(model=model)
    file = Remote(path).fetch_from_above(f"{container.model_id}{MODEL_SUFFIX}")
    return container, how if file is None else how._replace(model=read_model(file))
