"""The learners' input: checked, normalised, and dealt into mini-batches."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from imgcomp.errors import OptionError
from imgcomp.jit.decorators import inline, kernel
from imgcomp.learn.products import padded
from imgcomp.learn.twins import OnGpu, twinned
from imgcomp.options import check_whole
from imgcomp.threads import map_threads, spans

Progress = Callable[[float], None]
_SAMPLE_ROWS = 1024
_WATCHED_ROWS = 2048
_FEWEST_ROUNDS = 40  # a training curve gets a point from each
_VALUES_PER_SPAN = 1 << 18
_VALUES_PER_ROUND = 1 << 21  # between progress reports, which is also when Ctrl-C is noticed
_GPU_ROUNDS = 16  # of the CPU's in one of the GPU's


def no_progress(fraction: float) -> None:
    pass


def part_of(progress: Progress, start: float, end: float) -> Progress:
    return lambda fraction: progress(start + (end - start) * fraction)


class Points(NamedTuple):
    """`values` is (x − origin) / scale in padded float32, whatever the offset and units of x."""

    values: np.ndarray
    origin: np.ndarray
    scale: float

    @property
    def dimensions(self) -> int:
        return len(self.origin)

    def restore(self, rows: np.ndarray) -> np.ndarray:
        return rows[:, : self.dimensions].astype(np.float64) * self.scale + self.origin


def checked(x: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise OptionError("the rows of x differ in length") from error
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "buif":
        raise OptionError(f"x must be an (n, d) array of numbers, not {array.shape} {array.dtype}")
    return array


def check_finite(summary: ArrayLike) -> None:
    if not np.isfinite(summary).all():
        raise OptionError("x holds NaN, infinity or values too far apart")


def row_spans(x: np.ndarray) -> list[slice]:
    return spans(len(x), max(256, _VALUES_PER_SPAN // x.shape[1]))


def rough_frame(x: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean and a power of two near the spread, of a sample of the rows."""
    sample = np.asarray(x[:: len(x) // _SAMPLE_ROWS + 1]).astype(np.float64)
    check_finite(sample)
    return sample.mean(axis=0), 2.0 ** np.frexp(np.sqrt(sample.var(axis=0).mean()))[1]


def plain(x: np.ndarray) -> np.ndarray:
    """`x` in C order and in one of the few types for which kernels are compiled."""
    is_plain = x.dtype in (np.uint8, np.int16, np.float32)
    return np.ascontiguousarray(x, x.dtype if is_plain else np.float64)


@inline
def normalise_rows(x: np.ndarray, origin: np.ndarray, scale: float, out: np.ndarray) -> None:
    """out = (x − origin) / scale, for (n, d) `x`. The float32 `out` keeps its padding."""
    factor = 1 / scale
    for row in range(len(x)):
        for column in range(x.shape[1]):
            out[row, column] = (x[row, column] - origin[column]) * factor


@kernel
def _normalise(x: np.ndarray, origin: np.ndarray, scale: float, out: np.ndarray) -> None:
    """`normalise_rows`, for Python to call."""
    normalise_rows(x, origin, scale, out)


def normalised(x: np.ndarray, threads: int, origin: np.ndarray | None = None) -> Points:
    """Without `origin`, one near the mean is chosen."""
    near_mean, scale = rough_frame(x)
    centre = near_mean if origin is None else origin
    return Points(normalised_values(x, centre, scale, threads), centre, scale)


@twinned
def normalised_values(x: np.ndarray, origin: np.ndarray, scale: float, threads: int) -> np.ndarray:
    values = np.zeros((len(x), padded(x.shape[1])), np.float32)

    def fill(span: slice) -> None:
        _normalise(plain(x[span]), origin, scale, values[span])
        check_finite(values[span])

    map_threads(fill, row_spans(x), threads)
    return values


@twinned
def column_means(x: np.ndarray) -> np.ndarray:
    return x.mean(axis=0, dtype=np.float64)


def generator(seed: int) -> np.random.Generator:
    check_whole("seed", seed, 0, 2**63 - 1)
    return np.random.default_rng(seed)


def watched_rows(count: int) -> np.ndarray:
    """The rows on which a training curve is measured."""
    return np.arange(0, count, count // _WATCHED_ROWS + 1)


def step_count(count: int, batch: int, epochs: int | None, default: int) -> int:
    check_whole("epochs", epochs, 1, 10**6)
    return default if epochs is None else -(-epochs * count // batch)


@twinned
def dealer(points: np.ndarray, random: np.random.Generator) -> Callable[[int], np.ndarray]:
    """Deals so many row numbers at a time. Every row comes once before any comes again."""
    waiting = np.empty(0, np.int64)

    def deal(count: int) -> np.ndarray:
        nonlocal waiting
        if len(waiting) < count:
            epochs = np.tile(np.arange(len(points)), (-(-count // len(points)), 1))
            waiting = np.concatenate([waiting, random.permuted(epochs, axis=1).ravel()])
        rows, waiting = waiting[:count], waiting[count:]
        return rows

    return deal


def shuffled_rounds(
    points: np.ndarray,
    batch: int,
    steps: int,
    random: np.random.Generator,
    progress: Progress,
    any_length: bool = False,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield row numbers, (some steps, batch), and the share of training done before each step.

    If nothing that happens between rounds minds `any_length`, the GPU gets fewer and longer ones.
    """
    width, deal = points.shape[1], dealer(points, random)
    longest = _VALUES_PER_ROUND // (batch * max(width, width**2 // 64))
    length = max(1, min(longest, steps // _FEWEST_ROUNDS))
    if any_length and isinstance(points, OnGpu):
        length = _GPU_ROUNDS * max(1, longest)
    for span in spans(steps, length):
        rows = deal((span.stop - span.start) * batch)
        yield rows.reshape(-1, batch), np.arange(span.start, span.stop) / steps
        progress(span.stop / steps)
