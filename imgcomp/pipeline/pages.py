"""Pages of pixels to a container, and back."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from imgcomp.channels import Channels, usual_channels
from imgcomp.coders.exact import ExactCoder
from imgcomp.errors import (
    TargetError,
)
from imgcomp.formats.builtin import builtin_model, is_builtin
from imgcomp.formats.container import Section, Sections, write_container
from imgcomp.formats.fields import join_parts, varint
from imgcomp.formats.layout import Layout, write_layout
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_EFFORT, EncodeOptions
from imgcomp.pipeline.distortion import Distortion
from imgcomp.pipeline.groups import decode_run, encode_bounded_run
from imgcomp.pipeline.registry import coder_for
from imgcomp.pipeline.shortcuts import decode_small
from imgcomp.pipeline.targets import PageEncoder

Learner = Callable[[Iterable[np.ndarray]], Model]


def encode_pages(
    pages: Iterable[np.ndarray],
    layout: Layout,
    model: Model | Learner | None,
    options: EncodeOptions,
    *,
    channels: Channels | None = None,
    sections: Sections | None = None,
    find_codes: Callable[[np.ndarray], frozenset[int]] | None = None,
    threads: int = 1,
    watch: Callable[[Distortion], None] | None = None,
) -> bytes:
    """The whole container for (H, W, C) `pages`, with `sections` counted in any size target.

    With no target, 8-bit pages get the default quality. A learner makes the model from the pages
    themselves, and it is embedded. `find_codes` gives the channels of a page that must stay exact.
    `watch` gets the distortion of each page that is coded at a quality, which costs less than
    decoding it.
    """
    meaning = channels or usual_channels(layout.channels)
    if options.nodata is not None:
        meaning = meaning._replace(nodata=int(options.nodata))
    extra = dict(sections or {})

    def container(parts: list[bytes], model_id: str | None) -> bytes:
        pixels = write_layout(layout, model_id) + join_parts(parts)
        return write_container({**extra, Section.PIXELS: pixels})

    def channels_of(page: np.ndarray) -> Channels:
        return meaning._replace(codes=find_codes(page)) if find_codes else meaning

    exact_model = model if isinstance(model, Model) and not model.is_lossy else None
    if (bound := options.bound_for(layout.dtype.itemsize)) is not None:
        exact = ExactCoder(exact_model, options.effort or DEFAULT_EFFORT)
        parts = [
            encode_bounded_run(page[None], channels_of(page), bound, exact, threads)
            for page in pages
        ]
        return container(parts, exact_model.id if exact_model and exact.has_used_model else None)
    is_embedded = options.embed_model or callable(model)
    if callable(model):
        pages = list(pages)
        model = model(page[:, :, : layout.channels - meaning.alpha] for page in pages)
    model = model if model and model.is_lossy else builtin_model()
    if is_embedded and not is_builtin(model.id):
        extra[Section.MODEL] = model.to_embedded_bytes()
    coder = coder_for(model)
    encoders = (PageEncoder(page, channels_of(page), coder, options, threads) for page in pages)
    if options.psnr is not None:
        return container([encoder.at_psnr(options.psnr) for encoder in encoders], model.id)
    if (cap := size_cap(options, layout)) is None:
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
    parts: Sequence[memoryview], layout: Layout, model: Model | None, threads: int
) -> Iterator[np.ndarray]:
    """Coded pages as (H, W, C). The model is checked at once."""
    coder = coder_for(model) if model and model.is_lossy else None
    exact = ExactCoder(None if coder else model)
    if coder and (page := decode_small(parts[0], layout, coder)) is not None:
        return iter([page])

    def decode(part: memoryview) -> np.ndarray:
        page = np.empty(layout.page_shape, layout.dtype)
        decode_run(part, coder, exact, page[None], threads)
        return page

    return map(decode, parts)


def size_cap(options: EncodeOptions, layout: Layout) -> int | None:
    if options.bpp is not None:
        return math.floor(options.bpp * layout.pixels / 8)
    if options.ratio is not None:
        return math.floor(min(layout.raw_bytes / options.ratio, 2.0**60))
    return None
