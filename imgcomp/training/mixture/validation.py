"""Compare models by really encoding and decoding pictures that they did not learn from."""

from typing import Any

import numpy as np

from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_QUALITY
from imgcomp.primitives.picture import Picture
from imgcomp.threads import map_threads
from imgcomp.training.fit import round_trips, scattered, tiles_of
from imgcomp.training.mixture.recording import useful_threads

_QUALITIES = (30, DEFAULT_QUALITY, 95)
_CONTAINER_BYTES = 16
_CURVE_TILES, _CURVE_PIXELS = 32, 1 << 16
_LEAST_ERROR = 0.05  # squared 8-bit levels, so that exact pictures do not count without bound


class Validation:
    def __init__(self, pictures: list[Picture], baseline: Model, threads: int) -> None:
        self._pictures, self._threads = pictures, useful_threads(pictures, threads)
        self._sizes, self._errors = self._measure(baseline)
        pixels = sum(picture.pixels[:, :, 0].size for picture in pictures)
        self.bytes_per_pixel = self._sizes[_QUALITIES.index(DEFAULT_QUALITY)] / pixels

    def gain_of(self, model: Model) -> float:
        """The share of the baseline's bytes that `model` saves at equal error."""
        sizes, errors = self._measure(model)
        span = self._errors[0] - self._errors[-1]
        slope = np.log(self._sizes[-1] / self._sizes[0]) / span if span > 0.1 else 1.0
        change = np.log(sizes / self._sizes) + slope * (errors - self._errors)
        return float(1 - np.exp(change.mean()))

    def _measure(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """At each quality, the total bytes and the mean logarithm of the squared error."""

        def measure(picture: Picture) -> list[tuple[int, float]]:
            return [
                (
                    size + _CONTAINER_BYTES,
                    np.log(np.square(errors).mean(dtype=float) + _LEAST_ERROR),
                )
                for size, errors in round_trips(model, picture, _QUALITIES, effort=2)
            ]

        results = np.array(map_threads(measure, self._pictures, self._threads))
        areas = [picture.pixels.size for picture in self._pictures]
        return results[:, :, 0].sum(axis=0), np.average(results[:, :, 1], axis=0, weights=areas)


class Curve:
    """The training curve, from a few fixed tiles: each round's own tiles differ too much."""

    def __init__(self, pictures: list[Picture], baseline: Model, threads: int) -> None:
        tiles = tiles_of(pictures, _CURVE_TILES)
        fitting = _CURVE_PIXELS // max(tile.pixels[:, :, 0].size for tile in tiles)
        self._validation = Validation(scattered(tiles, fitting), baseline, threads)
        self._values: list[float] = []

    def add(self, model: Model) -> None:
        self._values.append(round(100 * (1 - self._validation.gain_of(model)), 2))

    def note(self, label: str) -> dict[str, Any]:
        return {"label": label, "values": self._values}
