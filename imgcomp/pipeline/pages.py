"""Pages of pixels to a container, and back."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from imgcomp.channels import Channels, usual_channels
from imgcomp.devices import check_device
from imgcomp.errors import (
    DamagedFileError,
    MissingModelError,
    OptionError,
    TargetError,
    WrongModelError,
)
from imgcomp.formats.builtin import builtin_model, is_builtin
from imgcomp.formats.container import Section, Sections, write_container
from imgcomp.formats.fields import ByteReader, join_parts, varint
from imgcomp.formats.layout import Layout, read_layout, write_layout
from imgcomp.formats.model import Model, read_model
from imgcomp.options import DEFAULT_MAX_PIXELS, DEFAULT_METHOD, EncodeOptions
from imgcomp.pipeline.distortion import Distortion
from imgcomp.pipeline.groups import decode_page, encode_bounded_page
from imgcomp.pipeline.registry import coder_for
from imgcomp.pipeline.shortcuts import Shortcuts, is_small
from imgcomp.pipeline.targets import PageEncoder


class Learner(NamedTuple):
    method: str
    learn: Callable[[Iterable[np.ndarray]], Model]


def encode_pages(
    pages: Iterable[np.ndarray],
    layout: Layout,
    model: Model | None,
    options: EncodeOptions,
    *,
    learner: Learner | None = None,
    channels: Channels | None = None,
    sections: Sections | None = None,
    threads: int = 1,
    watch: Callable[[Distortion], None] | None = None,
) -> bytes:
    """The whole container for (H, W, C) `pages`, with `sections` counted in any size target.

    With a `learner`, a model is learned from the pages themselves and embedded. `watch` gets the
    fidelity of each page that is coded at a quality, which costs less than decoding it.
    """
    if model is not None and learner is not None:
        raise OptionError("give a model or --method, not both")
    origin = model or learner
    options.check_method(origin.method if origin else DEFAULT_METHOD)
    check_device(options.device)
    channels = channels or usual_channels(layout.channels)
    if options.nodata is not None:
        channels = channels._replace(nodata=int(options.nodata))
    extra = dict(sections or {})

    def container(parts: list[bytes], model_id: str | None) -> bytes:
        pixels = write_layout(layout, model_id) + join_parts(parts)
        return write_container({**extra, Section.PIXELS: pixels})

    if (bound := options.bound_for(layout.dtype.itemsize)) is not None:
        return container([encode_bounded_page(p, channels, bound, threads) for p in pages], None)
    if learner is not None:
        pages = list(pages)
        colours = layout.channels - channels.alpha
        model = learner.learn(page[:, :, :colours] for page in pages)
    model = model or builtin_model()
    if (learner is not None or options.embed_model) and not is_builtin(model.id):
        extra[Section.MODEL] = model.to_embedded_bytes()
    encoders = (PageEncoder(page, channels, coder_for(model), options, threads) for page in pages)
    if options.psnr is not None:
        return container([encoder.at_psnr(options.psnr) for encoder in encoders], model.id)
    if (cap := _size_cap(options, layout)) is None:
        return container([encoder.at_quality(watch) for encoder in encoders], model.id)
    overhead = len(container([], model.id)) + (layout.pages - 1) * len(varint(cap))
    room = (cap - overhead) // layout.pages
    parts = [encoder.within(room, overhead / layout.pages) for encoder in encoders]
    if len(data := container(parts, model.id)) > cap:
        raise TargetError(
            f"the smallest file that this model can make is {len(data):,} bytes "
            f"({len(data) * 8 / layout.pixels:.3g} bpp, ratio {layout.raw_bytes / len(data):.3g})"
            f", and the target allows {cap:,}"
        )
    return data


def decode_pages(
    sections: Sections,
    model: Model | None,
    *,
    threads: int = 1,
    max_pixels: int = DEFAULT_MAX_PIXELS,
) -> Iterator[np.ndarray]:
    """The (H, W, C) pages of a container. The header and the model are checked at once."""
    layout, model, parts = _opened(sections, model, max_pixels)
    coder = None if model is None else coder_for(model)
    if model and coder and is_small(layout):
        model.shortcuts = shortcuts = model.shortcuts or Shortcuts()
        if (pixels := shortcuts.decode(data := bytes(sections[Section.PIXELS]))) is None:
            pixels = shortcuts.learn(data, parts[0], layout, coder)
        if pixels is not None:
            return iter([pixels.reshape(layout.page_shape)])

    def decode(part: memoryview) -> np.ndarray:
        page = np.empty(layout.page_shape, layout.dtype)
        decode_page(part, coder, page, threads)
        return page

    return map(decode, parts)


def learn_shortcut(
    shortcuts: Shortcuts, data: bytes, sections: Sections, model: Model | None, max_pixels: int
) -> np.ndarray | None:
    """For `data` that holds these sections in another form, and ends as their pixels do."""
    layout, model, parts = _opened(sections, model, max_pixels)
    if model is None or not is_small(layout):
        return None
    return shortcuts.learn(data, parts[0], layout, coder_for(model))


def _opened(
    sections: Sections, model: Model | None, max_pixels: int
) -> tuple[Layout, Model | None, list[memoryview]]:
    """The layout, the model if one is needed, and the coded pages."""
    layout, model_id = read_layout(reader := ByteReader(sections[Section.PIXELS]))
    layout.check_limit(max_pixels)
    model = _find_model(model_id, sections, model) if model_id else None
    return layout, model, reader.parts(layout.pages)


def _size_cap(options: EncodeOptions, layout: Layout) -> int | None:
    if options.bpp is not None:
        return math.floor(options.bpp * layout.pixels / 8)
    if options.ratio is not None:
        return math.floor(min(layout.raw_bytes / options.ratio, 2.0**60))
    return None


def _find_model(model_id: str, sections: Sections, given: Model | None) -> Model:
    if given is not None and given.id == model_id:
        return given
    if Section.MODEL in sections:
        embedded = read_model(sections[Section.MODEL])
        if embedded.id != model_id:
            raise DamagedFileError("the file is damaged: it embeds another model than it names")
        return embedded
    if is_builtin(model_id):
        return builtin_model(model_id)
    if given is None:
        raise MissingModelError(f"the file needs the model {model_id}, which was not given")
    raise WrongModelError(f"the file needs the model {model_id}, not {given.id}")
