"""How a model fits ordinary images, and the score past which an image is an outlier."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from imgcomp.formats.builtin import DEFAULT_ID, is_builtin
from imgcomp.formats.model import Model
from imgcomp.learn.points import generator
from imgcomp.model_kinds import kind_named
from imgcomp.primitives.picture import Picture
from imgcomp.training.fit import measure_fit, pictures_of, tiles_of
from imgcomp.training.reservoir import Reservoir

NOTE = "outliers"
FEWEST_EXAMPLES = 4
_MOST_IMAGES = 200
_MOST_PIXELS = 3 << 20
_TILES_PER_IMAGE = 4
_MOST_UNSEEN = 100  # tiles
_FEW_IMAGES = 8  # of fewer, each tile is an example
_MEASURES = 5  # without the excess
_LEAST_SPREAD = np.array([0.03, 0.03, 0.03, 0.03, 0.05])
_LEAST_EXCESS_SPREAD = 0.005
_USUAL_HARDNESS, _LEAST_HARDNESS = 2.5, 2  # in standard deviations, and in octaves of bits
_HARDNESS_WEIGHT = 4  # for each octave beyond both
_TRIMMINGS = 5
_ORDINARY_SHARE = 0.97  # of the training images at least, however varied they are
# Quantiles of a normal distribution's distances in five dimensions.
_DISTANCES = {0.5: 2.09, 0.75: 2.57, 0.9: 3.04, 0.999: 4.53}


class Norm(NamedTuple):
    """An image's score is the Mahalanobis distance of its bits and errors from `centre`, plus the
    standard deviations by which it costs more than usual against the `reference` model. One that
    takes far more bits than usual scores more for that."""

    centre: np.ndarray
    whitening: np.ndarray
    excess: np.ndarray  # the mean and the standard deviation
    threshold: float
    reference: str | None  # a built-in model's id

    def scores(self, measures: np.ndarray) -> np.ndarray:
        offsets = measures[:, :-1] - self.centre
        distances = np.linalg.norm(offsets @ self.whitening, axis=1)
        # Logarithms spread simple pictures out and crowd hard ones, until noise looks ordinary.
        spread = np.linalg.norm(np.linalg.pinv(self.whitening)[:, 0])
        hardness = np.maximum(offsets[:, 0] - max(_USUAL_HARDNESS * spread, _LEAST_HARDNESS), 0)
        distances += _HARDNESS_WEIGHT * hardness
        return distances + (measures[:, -1] - self.excess[0]) / self.excess[1]

    def to_note(self) -> dict[str, Any]:
        *numbers, _ = self._asdict().items()
        rounded = {name: np.round(value, 4).tolist() for name, value in numbers}
        return rounded | {"reference": self.reference}


def read_norm(model: Model) -> Norm | None:
    """None if the notes, which anyone may have written, hold no usable one."""
    shapes = {
        "centre": (_MEASURES,),
        "whitening": (_MEASURES,) * 2,
        "excess": (2,),
        "threshold": (),
    }
    try:
        note = model.notes[NOTE]
        arrays = [np.array(note[name], float).reshape(shape) for name, shape in shapes.items()]
        reference = note["reference"]
        is_usable = reference is None or (reference.isalnum() and is_builtin(reference))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError):
        return None
    centre, whitening, excess, threshold = arrays
    if is_usable and all((abs(array) < 1e9).all() for array in arrays) and excess[1] > 1e-9:
        return Norm(centre, whitening, excess, float(threshold), reference)
    return None


def reference_for(model: Model) -> str | None:
    """Against the built-in model, an adapted one shows what it learned. A block method's model
    only shows that it is the weaker coder."""
    is_adapted = kind_named(model.kind).adapts_builtin and not is_builtin(model.id)
    return DEFAULT_ID if is_adapted else None


def fit_norm(measures: np.ndarray, reference: str | None, trusted: float) -> Norm:
    """From the share `trusted`, 0.75 or 0.9, of the images that are most alike."""
    values, excesses = measures[:, :-1], measures[:, -1]
    deviations = abs(values - np.median(values, axis=0))
    distances = np.linalg.norm(deviations / (np.median(deviations, axis=0) + _LEAST_SPREAD), axis=1)
    for _ in range(_TRIMMINGS):
        usual = values[distances <= np.quantile(distances, trusted, method="higher")]
        centre = usual.mean(axis=0)
        covariance = np.cov(usual.T, bias=True)
        # Few examples show correlations that are not there.
        covariance += np.diag(np.diag(covariance) * 2 / len(usual) + _LEAST_SPREAD**2)
        whitening = np.linalg.cholesky(np.linalg.inv(covariance))
        distances = np.linalg.norm((values - centre) @ whitening, axis=1)
    whitening /= max(np.median(distances) / _DISTANCES[0.5], 1)  # trimming shrank the covariance
    low, middle, high = np.quantile(excesses, [0.16, 0.5, 0.84])
    excess = np.array([middle, max((high - low) / 2, _LEAST_EXCESS_SPREAD)])
    norm = Norm(centre, whitening, excess, 0, reference)
    stretch = max(float(np.quantile(norm.scores(measures), trusted)) / _DISTANCES[trusted], 1)
    return norm._replace(threshold=_DISTANCES[0.999] * stretch * (1 + 8 / len(measures)))


class Examples:
    """A few tiles each of a uniform sample of the pages that stream past to a learner."""

    def __init__(self, seed: int) -> None:
        self._kept = Reservoir[list[Picture]](generator(seed), _MOST_IMAGES, _MOST_PIXELS)

    def watch(self, pages: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for index, page in enumerate(pages):
            if key := self._kept.draw():
                most = _TILES_PER_IMAGE * (_FEW_IMAGES // (index + 1) or 1)
                tiles = tiles_of(pictures_of(page), most)
                self._kept.keep(key, tiles, 1, _pixels(tiles))
            yield page

    @cached_property
    def _images(self) -> list[list[Picture]]:
        """Once every page has passed."""
        return self._kept.drain()

    def mean_note(self, model: Model) -> dict[str, Any]:
        """For PCA of whole images, the mean that the textbook adds to a reconstruction."""
        tiles = [tile for tiles in self._images for tile in tiles]
        size = int(model.arrays.get("block_size", 0))
        if model.kind != "basis" or any(max(tile.pixels.shape[:2]) > size for tile in tiles):
            return {}
        mean = np.mean([tile.planes(slice(None), size)[0, :, :size] for tile in tiles], axis=0)
        return {"mean_image": np.rint(mean).astype(int).ravel().tolist()}

    def threshold_note(self, model: Model, set_aside: Sequence[Picture]) -> dict[str, Any]:
        """What `read_norm` reads, unless there was too little to go by.

        A model fits what it learned from too well. The tiles `set_aside` tell by how much.
        """
        images = self._images
        if len(images) < _FEW_IMAGES:
            images = [[tile] for tiles in images for tile in tiles]
        if len(images) < FEWEST_EXAMPLES:
            return {}
        if model.kind == "codebook":  # it memorises blocks, but not their mirror images
            images = [[_mirrored(tile) for tile in tiles] for tiles in images]
        reference = reference_for(model)
        measures = np.array([measure_fit(model, reference, tiles).mean(axis=0) for tiles in images])
        norm = fit_norm(measures, reference, trusted=0.9)
        passed_by_few = float(np.quantile(norm.scores(measures), _ORDINARY_SHARE, method="lower"))
        norm = norm._replace(threshold=max(norm.threshold, passed_by_few))
        if reference and set_aside:
            unseen = measure_fit(model, reference, tiles_of(set_aside, _MOST_UNSEEN))
            norm.excess[0] += max(unseen[:, -1].mean() - measures[:, -1].mean(), 0)
        return {NOTE: norm.to_note()}


def _pixels(tiles: list[Picture]) -> int:
    return sum(tile.pixels[:, :, 0].size for tile in tiles)


def _mirrored(tile: Picture) -> Picture:
    return tile._replace(pixels=tile.pixels[:, ::-1].copy())
