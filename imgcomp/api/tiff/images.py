"""Code the images of a TIFF file that are not the container's pages: overviews, masks, series."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from imgcomp.api.container import Container
from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels, usual_channels
from imgcomp.errors import TargetError
from imgcomp.formats.blobs import IN_MEMORY_BYTES, Blob
from imgcomp.formats.layout import Layout
from imgcomp.formats.page import LazyPage, Page, page_bytes, windows
from imgcomp.formats.tiff import CodedImage, Filter, Reduction
from imgcomp.images.source import stack_shape
from imgcomp.images.tiff_rewriting.plan import Plan, pages_of
from imgcomp.pipeline.mosaic import stand_in
from imgcomp.pipeline.overviews import best_reduction, residual

_SOURCES_TRIED = 2  # GDAL makes an overview from the last one, or from the full image
_LEAST_GAIN = 0.03  # a trial that saw little must not decide


class Loss(NamedTuple):
    """What the pages are coded with. Their overviews follow them."""

    recipe: Recipe
    channels: Channels
    codes_of: Callable[[np.ndarray], frozenset[int]]


class ImageCoder:
    """`pages` are the numbers of the images that the container holds as its pages."""

    def __init__(
        self, plan: Plan, pages: list[int], exact: Recipe, loss: Loss | None, threads: int
    ) -> None:
        self._plan, self._pages, self._threads = plan, pages, threads
        self._exact, self._loss = exact, loss
        self._sources = _possible_sources(plan)
        self._lossy = {number: number for number in pages} if loss else {}  # with its page
        self._proven: dict[tuple[object, ...], tuple[Reduction | None, float]] = {}
        self._share_of_pages = _share(plan, pages) if loss else 1
        self.model_id: str | None = None  # of the model that some image needs from outside

    def images(self) -> Iterator[CodedImage]:
        yield from map(CodedImage, self._pages)
        others = self._plan.storages.keys() - self._pages
        for number in sorted(others, key=lambda number: (-_area(self._plan, number), number)):
            sources = self._sources[number]
            if self._loss and (lossy := [one for one in sources if one in self._lossy]):
                yield self._with_loss(number, lossy, self._loss)
            else:
                yield self._exactly(number, sources)

    def _exactly(self, number: int, sources: list[int]) -> CodedImage:
        if best := self._best_prediction(number, sources):
            residuals = self._residuals(number, *best)
            return CodedImage(number, self._container(residuals, self._exact), *best)
        return CodedImage(number, self._container(self._planes(number), self._exact))

    def _with_loss(self, number: int, sources: list[int], loss: Loss) -> CodedImage:
        page = self._lossy[number] = self._lossy[sources[0]]
        planes, codes = self._planes(number), loss.codes_of(_as_surveyed(self._planes(page)[0]))
        best = self._best_prediction(number, sources)
        if best and self._can_be_made_again(number, *best, loss, codes):
            nothing = np.broadcast_to(np.zeros((), f"i{planes[0].dtype.itemsize}"), planes[0].shape)
            zeros = LazyPage(nothing.shape, nothing.dtype, lambda *window: nothing[window].copy())
            return CodedImage(number, self._container([zeros] * len(planes), self._exact), *best)
        with suppress(TargetError):  # a tiny overview cannot meet a rate
            coded = self._container(planes, self._overview_recipe(loss), loss.channels, codes)
            return CodedImage(number, coded)
        return CodedImage(number, self._container(planes, self._exact))

    def _can_be_made_again(
        self, number: int, source: int, reduction: Reduction, loss: Loss, codes: frozenset[int]
    ) -> bool:
        """From the decoded source alone, and so at no cost, without breaking any promise."""
        storage, nodata = self._plan.storages[number], loss.channels.nodata
        slack = np.zeros(storage.grid.shape[2], int)  # by channel, in units of the last place
        is_bounded = loss.recipe.options.error_bound is not None
        may_meet_nodata = nodata is not None and not math.isnan(nodata)
        may_overshoot = reduction.filter is Filter.CUBIC or storage.dtype.kind == "f"
        if not reduction.is_subsample and (may_meet_nodata or (is_bounded and may_overshoot)):
            return False
        if not (reduction.is_subsample or is_bounded):
            slack[: len(slack) - loss.channels.alpha] = 1
            slack[list(codes)] = 0
        planes = self._residuals(number, source, reduction)
        errors = (plane[window] for plane in planes for window in windows(plane))
        return all(((-slack <= part) & (part <= slack)).all() for part in errors)

    def _overview_recipe(self, loss: Loss) -> Recipe:
        """A size target is for the whole file, so each level gets the rate that all can have."""
        options, share = loss.recipe.options, self._share_of_pages
        bpp, ratio = options.bpp and options.bpp * share, options.ratio and options.ratio / share
        options = replace(options, bpp=bpp, ratio=ratio, embed_model=False)
        if loss.recipe.training:  # a model of its own would cost more than it saves
            options = replace(options, fixed_rate=False, device="cpu")
        model = None if loss.recipe.exact_model else loss.recipe.model
        return replace(loss.recipe, options=options, training=None, model=model)

    def _best_prediction(self, number: int, sources: list[int]) -> tuple[int, Reduction] | None:
        trials = []
        for source in sources:
            pair = self._planes(number)[0], self._planes(source)[0]
            # The pages of a stack are all reduced in one way.
            key = pair[0].shape, pair[1].shape, self._plan.storages[number].kind
            reduction, share = self._proven.get(key) or best_reduction(*pair)
            if reduction and share < 1 - _LEAST_GAIN:
                self._proven[key] = reduction, share
                trials.append((share, source, reduction))
        return min(trials, key=lambda trial: trial[0])[1:] if trials else None

    def _residuals(self, number: int, source: int, reduction: Reduction) -> Sequence[Page]:
        pairs = zip(self._planes(number), self._planes(source), strict=True)
        return [residual(*pair, reduction) for pair in pairs]

    def _planes(self, number: int) -> Sequence[Page]:
        return pages_of(self._plan.structure, number, self._plan.storages[number], self._threads)

    def _container(
        self,
        planes: Sequence[Page],
        recipe: Recipe,
        channels: Channels | None = None,
        codes: frozenset[int] = frozenset(),
    ) -> Blob:
        layout = Layout(stack_shape(len(planes), *planes[0].shape), planes[0].dtype)
        meaning = channels or usual_channels(layout.channels)
        coded = recipe.encode_pages(
            planes, layout, meaning, self._threads, find_codes=lambda _: codes
        )
        if recipe.model and (opened := Container.from_bytes(coded)).needs_model:
            self.model_id = opened.model_id
        return coded


def _as_surveyed(page: Page) -> np.ndarray:
    return page[:] if page_bytes(page) <= IN_MEMORY_BYTES else stand_in(page)


def _area(plan: Plan, number: int) -> int:
    grid = plan.storages[number].grid
    return grid.shape[0] * grid.shape[1] * grid.planes


def _share(plan: Plan, pages: list[int]) -> float:
    """Of the pixels of all images of their kind."""
    kind = plan.storages[pages[0]].kind
    alike = [number for number, storage in plan.storages.items() if storage.kind == kind]
    return sum(_area(plan, n) for n in pages) / sum(_area(plan, n) for n in alike)


def _possible_sources(plan: Plan) -> dict[int, list[int]]:
    """The n-th image of one size is made from the n-th of a larger size, wherever those lie."""
    by_kind: dict[object, dict[tuple[int, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, storage in plan.storages.items():
        by_kind[storage.kind][storage.grid.shape].append(number)
    sources = {}
    for by_shape in by_kind.values():
        levels = sorted(by_shape.values(), key=lambda numbers: _area(plan, numbers[0]))
        for at, level in enumerate(levels, 1):
            least = 2 * _area(plan, level[0])
            larger = [
                one for one in levels[at : at + _SOURCES_TRIED] if _area(plan, one[0]) >= least
            ]
            for rank, number in enumerate(level):
                sources[number] = [one[rank] for one in larger if rank < len(one)]
    return sources
