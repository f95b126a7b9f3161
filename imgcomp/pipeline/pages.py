"""Pages of pixels to a container. `tile_reader` goes back."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby

import numpy as np

from imgcomp.channels import Channels, nodata_in, usual_channels
from imgcomp.coders.exact import ExactCoder
from imgcomp.errors import TargetError
from imgcomp.formats.blobs import Blob, Buffer, loaded
from imgcomp.formats.builtin import builtin_model, is_builtin, mixture_id
from imgcomp.formats.container import Section, Sections, container_blob
from imgcomp.formats.grid import Grid
from imgcomp.formats.groups import promised_bound
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model
from imgcomp.formats.page import Page, Window, windows
from imgcomp.formats.tiles import Head, TileWriter, join_run, largest_framing, read_tiles
from imgcomp.options import DEFAULT_EFFORT, EncodeOptions
from imgcomp.pipeline.distortion import Distortion
from imgcomp.pipeline.groups import encode_bounded_run
from imgcomp.pipeline.mosaic import stand_in
from imgcomp.pipeline.registry import coder_for
from imgcomp.pipeline.targets import PageEncoder
from imgcomp.pipeline.tile_batches import map_tiles
from imgcomp.pipeline.tiling import plan_grid
from imgcomp.threads import runs_of

Learner = Callable[[Iterable[np.ndarray]], Model]


def encode_pages(
    pages: Iterable[Page],
    layout: Layout,
    model: Model | Learner | None,
    options: EncodeOptions,
    *,
    channels: Channels | None = None,
    sections: Sections | None = None,
    find_codes: Callable[[np.ndarray], frozenset[int]] | None = None,
    threads: int = 1,
    watch: Callable[[Distortion], None] | None = None,
) -> Blob:
    """The whole container for (H, W, C) `pages`, with `sections` counted in any size target.

    With no target, 8-bit pages get the default quality. A learner makes the model from the pages
    themselves, and it is embedded. `find_codes` gives the channels of a page that must stay exact.
    `watch` gets the distortion of each page that is coded at a quality, which costs less than
    decoding it.
    """
    meaning = channels or usual_channels(layout.channels)
    if nodata_in(layout.dtype, options.nodata) is not None:
        meaning = meaning._replace(nodata=options.nodata)
    extra = dict(sections or {})

    def channels_of(page: Page) -> Channels:
        return meaning._replace(codes=find_codes(stand_in(page))) if find_codes else meaning

    bound = options.bound_for(layout.dtype)
    grid, pages = _planned(iter(pages), layout, is_lossy=bound is None)
    writer = TileWriter(grid)
    if bound is not None:
        exact_model = model if isinstance(model, Model) and not model.is_lossy else None
        exact, promised = ExactCoder(exact_model, options.effort or DEFAULT_EFFORT), 0.0
        for tile, promise in _bounded_tiles(pages, grid, channels_of, bound, exact, threads):
            writer.extend([tile])
            promised = max(promised, promise)
        model_id = exact_model.id if exact_model and exact.has_used_model else None
        section = writer.section(Head(grid, model_id, promised))
        return container_blob({**extra, Section.PIXELS: section})
    is_embedded = options.embed_model or callable(model)
    if callable(model):
        pages = list(pages)
        model = model(stand_in(page)[:, :, : layout.channels - meaning.alpha] for page in pages)
    model = model if model and model.is_lossy else builtin_model(mixture_id(options.effort))
    if is_embedded and not is_builtin(model.id):
        extra[Section.MODEL] = model.to_embedded_bytes()
    coder, head, cap = coder_for(model), Head(grid, model.id, None), size_cap(options, layout)
    encoders = (
        PageEncoder(page, grid, channels_of(page), coder, options, threads) for page in pages
    )
    if options.psnr is not None:
        coded = (encoder.at_psnr(options.psnr) for encoder in encoders)
    elif cap is None:
        coded = (encoder.at_quality(watch) for encoder in encoders)
    else:
        overhead = len(container_blob({**extra, Section.PIXELS: largest_framing(head, cap)}))
        room = (cap - overhead) // layout.pages
        coded = (encoder.within(room, overhead / layout.pages) for encoder in encoders)
    writer.extend(_lossy_tiles(coded, grid))
    data = container_blob({**extra, Section.PIXELS: writer.section(head)})
    if cap is not None and len(data) > cap:
        raise TargetError(
            f"the smallest file that this model can make is {len(data):,} bytes "
            f"({len(data) * 8 / layout.pixels:.3g} bpp, ratio {layout.raw_bytes / len(data):.3g})"
            f", and the target allows {cap:,}"
        )
    return data


def _planned(
    pages: Iterator[Page], layout: Layout, *, is_lossy: bool
) -> tuple[Grid, Iterable[Page]]:
    """The grid, and the pages again."""
    first = next(pages)
    return plan_grid(layout, first, is_lossy=is_lossy), chain(iter([first]), pages)


def _bounded_tiles(
    pages: Iterable[Page],
    grid: Grid,
    channels_of: Callable[[Page], Channels],
    bound: float,
    exact: ExactCoder,
    threads: int,
) -> Iterable[tuple[bytes, float]]:
    """Each tile, and a bound on its errors."""
    if grid.layout.pages == grid.tile_count == 1:  # a thumbnail has no time for the rest
        (page,) = pages
        tile = encode_bounded_run(np.asarray(page)[None], channels_of(page), bound, exact, threads)
        return [(tile, bound)]

    def alike_pages() -> Iterator[list[tuple[Channels, np.ndarray]]]:
        """For each tile. A page of labels stays exact, so it is coded apart from its neighbours."""
        for run in runs_of(pages, grid.run):
            kinds = [(channels, list(alike)) for channels, alike in groupby(run, channels_of)]
            for window in windows(run[0], grid.height, grid.width):
                yield [(channels, _stacked(alike, window)) for channels, alike in kinds]

    def encode(kinds: list[tuple[Channels, np.ndarray]], threads: int) -> tuple[bytes, float]:
        parts = [encode_bounded_run(run, own, bound, exact, threads) for own, run in kinds]
        promise = bound and max(promised_bound(part, grid.layout.channels) or 0 for part in parts)
        return join_run([len(run) for _, run in kinds], parts), promise

    return map_tiles(encode, alike_pages(), grid, threads)


def _stacked(pages: list[Page], window: Window) -> np.ndarray:
    return np.stack([page[window] for page in pages]) if pages[1:] else pages[0][window][None]


def _lossy_tiles(coded_pages: Iterable[Blob], grid: Grid) -> Iterator[Buffer | None]:
    if grid.cuts_pages:
        return chain.from_iterable(map(read_tiles, coded_pages))
    if grid.run == 1:
        return map(loaded, coded_pages)
    return (join_run([1] * len(run), run) for run in runs_of(map(loaded, coded_pages), grid.run))


def size_cap(options: EncodeOptions, layout: Layout) -> int | None:
    if options.bpp is not None:
        return math.floor(options.bpp * layout.pixels / 8)
    if options.ratio is not None:
        return math.floor(min(layout.raw_bytes / options.ratio, 2.0**60))
    return None
