"""The pictures of the block methods' models: a basis, an autoencoder's network, a codebook."""

import math

import numpy as np

from imgcomp.analysis.drawing import Axes, show
from imgcomp.analysis.inspection.charts import Panel, noted_numbers
from imgcomp.analysis.inspection.mosaics import MOST_MASKS, first_masks_panel, masks_panel
from imgcomp.analysis.inspection.portrait import (
    CHART_HEIGHT,
    SHEET_WIDTH,
    TITLE_HEIGHT,
    Band,
    Portrait,
    Rebuild,
)
from imgcomp.coders.block.codebook import Codebook, codeword_scale_bits
from imgcomp.coders.block.encoder.codeword_search import CodewordSearch
from imgcomp.coders.block.encoder.projection import Projection
from imgcomp.coders.block.quantiser import read_quantiser
from imgcomp.coders.block.transform import Transform
from imgcomp.formats.fields import BitReader
from imgcomp.formats.model import Model
from imgcomp.primitives.blocks import cut_blocks
from imgcomp.primitives.colour import PLANE_RANGE
from imgcomp.primitives.picture import Picture
from imgcomp.training.block.codebook import lattice_shape
from imgcomp.training.block.network import read_network, sample_blocks
from imgcomp.training.block.notes import PLANE_UNITS_PER_LEVEL

_MOST_CODEWORDS = 1024, 256  # of the first stage and the second
_CROWDED_SAMPLES = 200**2  # a codebook with more gets a band to itself
_LONGEST_LATTICE = 4  # columns to a row; a longer one is folded
_NARROW_MOSAIC = 3.3  # inches


class _TransformPortrait(Portrait):
    def __init__(self, model: Model) -> None:
        size = int(model.arrays["block_size"])
        self._transform = Transform(model, size)
        self._projection = Projection(model, self._transform)
        super().__init__(model, size, self._transform.components)

    def mean_image(self, page: np.ndarray) -> np.ndarray | None:
        """The training images' mean luma in plane units, if they and `page` are each one block."""
        if max(page.shape[:2]) > self.block_size:
            return None
        return noted_numbers(self.model.notes, "mean_image", length=self.block_size**2)

    def remarks(self, page: np.ndarray) -> list[str]:
        return [] if self.mean_image(page) is None else ["components added to the mean image"]

    def rebuilds(self, picture: Picture, planes: np.ndarray) -> list[Rebuild]:
        centres = [self.mean_image(picture.pixels), None, None]
        return [self._rebuild(*pair) for pair in zip(planes, centres, strict=False)]

    def _rebuild(self, plane: np.ndarray, centre: np.ndarray | None) -> Rebuild:
        """A basis takes whole blocks, as in the textbook. A network is given each block's mean."""
        transform = self._transform
        blocks, means = cut_blocks(plane, self.block_size, remove_means=not transform.whole_block)
        synthesis = transform.whole_block or transform.synthesis
        offset = np.zeros(blocks.shape[1], np.int16)
        if centre is not None:
            offset[: len(centre)] = centre.clip(-PLANE_RANGE, PLANE_RANGE)
        coefficients = self._projection.coefficients(blocks - offset, bool(transform.whole_block))
        order = np.arange(coefficients.shape[1])
        return lambda count: (synthesis.apply(coefficients * (order < count)) + offset, means)

    def bits_spent(self, header: BitReader) -> list[int]:
        if not self._transform.whole_block:  # such a block starts with its mean
            read_quantiser(header)
        return [read_quantiser(header).bits for _ in range(self._transform.components)]


class BasisPortrait(_TransformPortrait):
    def mosaics(self) -> list[Panel]:
        return [first_masks_panel("Basis masks", self.model.arrays["basis"])]

    def bands(self, mosaics: list[Panel], charts: list[Panel]) -> list[Band]:
        """Its one mosaic shares a band with the charts."""
        panels = mosaics + charts
        height, columns = (2 * CHART_HEIGHT, 2) if len(panels) == 4 else (3.6, len(panels))
        return [Band("", height + TITLE_HEIGHT, columns, panels)]


class NetworkPortrait(_TransformPortrait):
    part = "latent"
    widest_mosaic = _NARROW_MOSAIC

    def mosaics(self) -> list[Panel]:
        encoder, decoder, prior = read_network(self.model)
        panels = [first_masks_panel("Encoder: linear filters", encoder.linear.T)]
        if encoder.inner.any():
            strengths = np.linalg.norm(encoder.outer, axis=1)
            strongest = encoder.inner.T[np.argsort(-strengths, kind="stable")]
            panels.append(first_masks_panel("Encoder: hidden filters", strongest))
        responses = decoder.apply(np.eye(len(decoder.linear)))
        panels.append(first_masks_panel("Decoder: each latent alone", responses))
        if prior is not None:
            blocks = sample_blocks(self.model, MOST_MASKS, seed=0).reshape(MOST_MASKS, -1)
            panels.append(masks_panel("Blocks sampled from the prior", blocks))
        return panels


class CodebookPortrait(Portrait):
    part = "stage"

    def __init__(self, model: Model) -> None:
        size = int(model.arrays["block_size"])
        self._codebook = Codebook(model, size)
        super().__init__(model, size, len(self._codebook.stages.codewords))
        if model.method == "som":
            self.widest_mosaic = _NARROW_MOSAIC

    def mosaics(self) -> list[Panel]:
        unit = 2 ** codeword_scale_bits(self.block_size) / PLANE_UNITS_PER_LEVEL
        stages = self.model.arrays["codewords"][:2].astype(np.float32) * unit
        hits = noted_numbers(self.model.notes, "hits", length=stages.shape[1])
        return _lattice(stages[0], hits) if self.model.method == "som" else _codebook(stages, hits)

    def bands(self, mosaics: list[Panel], charts: list[Panel]) -> list[Band]:
        if self.model.arrays["codewords"][0].size <= _CROWDED_SAMPLES:
            return super().bands(mosaics, charts)
        return [Band("", SHEET_WIDTH - 2, 1, mosaics[:1]), *super().bands(mosaics[1:], charts)]

    def rebuilds(self, picture: Picture, planes: np.ndarray) -> list[Rebuild]:
        return list(map(self._rebuild, planes))

    def _rebuild(self, plane: np.ndarray) -> Rebuild:
        blocks, means = cut_blocks(plane, self.block_size)
        codebook, indices = (
            self._codebook,
            CodewordSearch(self._codebook).search(blocks, 0.0).indices,
        )
        return lambda count: (
            codebook.reconstruct(indices, np.full(len(means), count, np.int32)),
            means,
        )


def _codebook(stages: np.ndarray, hits: np.ndarray | None) -> list[Panel]:
    first = stages[0] if hits is None else stages[0][np.argsort(-hits, kind="stable")]
    name = "Stage 1 codewords" + ("" if hits is None else ", most used first")
    shown = zip((name, "Stage 2 codewords"), (first, *stages[1:]), _MOST_CODEWORDS, strict=False)
    return [first_masks_panel(*stage) for stage in shown]


def _lattice(words: np.ndarray, hits: np.ndarray | None) -> list[Panel]:
    rows, columns = lattice_shape(len(words))
    distances = neighbour_distances(words.reshape(rows, columns, -1))
    title = f"Lattice of stage 1 ({rows} × {columns})"
    if columns > _LONGEST_LATTICE * rows and columns > 8:
        title, columns = f"{title[:-1]}, folded)", math.ceil(math.sqrt(len(words)))

    def chart(values: np.ndarray, name: str, unit: str, colours: str) -> Panel:
        grid = np.append(values, np.full(-len(words) % columns, np.nan)).reshape(-1, columns)

        def draw(axes: Axes) -> None:
            shown = show(axes, grid, name, cmap=colours, vmin=0, vmax=max(values.max(), 1))
            bar = axes.inset_axes((1.03, 0, 0.04, 1))
            axes.figure.colorbar(shown, cax=bar, label=unit)

        return draw

    panels = [masks_panel(title, words, columns)]
    panels.append(chart(distances, "Distance map", "RMS distance to neighbours", "magma"))
    return panels if hits is None else [*panels, chart(hits, "Hit counts", "blocks", "viridis")]


def neighbour_distances(lattice: np.ndarray) -> np.ndarray:
    """The U-matrix: for each unit, the mean distance to those above, below and beside it."""
    padded = np.pad(lattice, ((1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    others = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    distances = [np.sqrt(np.square(other - lattice).mean(axis=2)) for other in others]
    return np.nanmean(distances, axis=0).ravel()
