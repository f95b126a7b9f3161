"""A picture's planes at smaller scales, and how far each can be reduced at a given step."""

import numpy as np

from imgcomp.coders.mixture.encoder.error_limit import block_errors
from imgcomp.coders.mixture.schedule import stripes_of
from imgcomp.coders.mixture.weights import SIDE
from imgcomp.primitives.colour import SLACK
from imgcomp.primitives.scaling import add_doubled, halved
from imgcomp.threads import map_threads

SMALLEST_SCALE = 3  # halvings
_NOISE = 0.03  # squared steps a sample: a block's detail under this would not be coded anyway


class Pyramid:
    def __init__(
        self, stripes: list[np.ndarray], size: tuple[int, int], taps: np.ndarray, threads: int
    ) -> None:
        """`stripes` are the planes at full size, as `Picture.planes` makes them."""
        self._stripes, self._size, self._taps, self._threads = stripes, size, taps, threads
        self._levels: dict[tuple[int, int], list[np.ndarray]] = {}

    def source(self, planes: tuple[int, ...], scale_bits: int) -> list[np.ndarray]:
        """The stripes of a layer, in whole blocks and with SLACK."""
        if scale_bits == 0:
            return [stripe[planes[0] : planes[-1] + 1] for stripe in self._stripes]
        pieces = zip(*(self._level(plane, scale_bits) for plane in planes), strict=True)
        return striped(joined([np.stack(piece) for piece in pieces], self._size, scale_bits))

    def scale_for(self, plane: int, step: int, most_lost: float, most_halvings: int) -> int:
        """How often a plane can be halved, if each time may lose `most_lost` of `detail`."""
        scale_bits = 0
        while scale_bits < most_halvings and self.detail(plane, scale_bits, step) <= most_lost:
            scale_bits += 1
        return scale_bits

    def detail(self, plane: int, scale_bits: int, step: int) -> float:
        """What one more halving loses that coding at this Q4 step would keep, in squared steps a
        sample."""

        def lost(pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
            large, small = pair
            error = np.zeros([side + -side % SIDE for side in large.shape], np.int16)
            np.negative(large, out=error[: len(large), : large.shape[1]])
            add_doubled(small, self._taps, 0, error)
            whole = error[: len(large) // SIDE * SIDE]
            return block_errors(whole[None], step >> scale_bits)[0, :, : large.shape[1] // SIDE]

        levels = self._level(plane, scale_bits), self._level(plane, scale_bits + 1)
        errors = np.vstack(map_threads(lost, list(zip(*levels, strict=True)), self._threads))
        return float(np.maximum(errors**2 - _NOISE, 0).mean())

    def _level(self, plane: int, scale_bits: int) -> list[np.ndarray]:
        """A piece for each of the stripes at full size."""
        if scale_bits == 0:
            return [stripe[plane, :, :-SLACK] for stripe in self._stripes]
        if (plane, scale_bits) not in self._levels:
            self._levels[plane, scale_bits] = map_threads(
                lambda piece: halved(piece, self._taps),
                self._level(plane, scale_bits - 1),
                self._threads,
            )
        return self._levels[plane, scale_bits]


def joined(pieces: list[np.ndarray], size: tuple[int, int], scale_bits: int) -> np.ndarray:
    """Reduced stripes of a picture of this size as whole planes, without their padding."""
    return np.hstack(pieces)[:, : -(-size[0] >> scale_bits), : -(-size[1] >> scale_bits)]


def striped(planes: np.ndarray) -> list[np.ndarray]:
    """Whole planes as a layer's stripes, in whole blocks and with SLACK."""
    pieces = (planes[:, rows] for rows in stripes_of(planes.shape[1]))
    right = -planes.shape[2] % SIDE + SLACK
    return [np.pad(own, ((0, 0), (0, -own.shape[1] % SIDE), (0, right)), "edge") for own in pieces]
