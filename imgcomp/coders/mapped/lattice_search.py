"""Find the lattice that floats lie on, as they do if they were once integers or decimals.

The gaps between neighbouring levels give the step, and a fit over ever more levels refines it.
"""

from collections.abc import Iterator

import numpy as np

from imgcomp.coders.mapped.lattice import Lattice, is_within
from imgcomp.coders.mapped.levels import Levels

_LOOKED_AT = 2048  # levels
_LEAST_SHARE = 0.8  # of the samples, that must lie on the lattice
_LEAST_STEP_ULPS = 4  # gaps cannot tell a finer lattice from the floats' own
_MOST_DECIMALS = 9
_GROWTH = 4


def find_lattice(levels: Levels) -> Lattice | None:
    """For float32 or float64. It may miss some samples, and be off by a rounding at others."""
    if len(levels.values) < 2:
        return None
    samples = levels.spread_evenly(_LOOKED_AT)
    # Samples that are off the lattice seldom repeat, and may be most of the levels.
    is_repeated = levels.counts > 1
    repeated = np.count_nonzero(is_repeated)
    are_enough = len(levels.values) - repeated <= (1 - _LEAST_SHARE) * len(levels.ordered)
    values = levels.values[is_repeated] if are_enough and repeated > 2 else levels.values
    with np.errstate(all="ignore"):  # whatever overflows then fails the tests
        fitted = next(filter(None, (_fit(values, step) for step in _likely_steps(values))), None)
        if fitted and (best := _best_formula(fitted, samples)):
            return best
        return _decimal_lattice(samples)


def _likely_steps(values: np.ndarray) -> Iterator[float]:
    """Those of which most gaps between the middle levels are multiples, the coarsest first."""
    middle = _middle(values, _LOOKED_AT)
    gaps = np.sort(np.diff(middle.astype(np.float64)))
    finest = _LEAST_STEP_ULPS * np.spacing(np.abs(middle).max())
    for guess in gaps[[len(gaps) // 2, len(gaps) // 10, len(gaps) // 100, 0]]:
        step, reach = guess, 1
        while step >= finest:
            multiples = np.rint(gaps / step)
            fits = (multiples >= 1) & (np.abs(gaps / step - multiples) < 1 / 4)
            if reach > min(multiples[-1], _GROWTH**6):
                if fits.mean() >= _LEAST_SHARE:
                    yield step
                break
            fits &= multiples <= reach
            step, reach = gaps[fits].sum() / multiples[fits].sum(), reach * _GROWTH


def _fit(values: np.ndarray, step: float) -> Lattice | None:
    """By least squares, over the middle levels and then over ever more."""
    count = _LOOKED_AT // _GROWTH**3
    centre = float(values[len(values) // 2])
    turns = np.exp(2j * np.pi * (_middle(values, count) - np.float64(centre)) / step)
    offset = centre + step * np.angle(turns.sum()) / (2 * np.pi)
    while count < _GROWTH**2 * len(values):
        some = _middle(values, count)[:: min(count, len(values)) // _LOOKED_AT + 1]
        places = (some.astype(np.float64) - offset) / step
        integers = np.rint(places)
        errors = places - integers
        fits = np.abs(errors) <= min(1 / 4, 5 * np.median(np.abs(errors)))
        if np.mean(np.abs(errors) < 1 / 4) < _LEAST_SHARE or not np.ptp(integers[fits]):
            return None
        centred = integers[fits] - (middle := integers[fits].mean())
        slope = np.sum(centred * errors[fits]) / np.sum(centred**2)
        shift = errors[fits].mean() - slope * middle
        step, offset, count = step * (1 + slope), offset + step * shift, count * _GROWTH
    return Lattice(float(step), float(offset))


def _best_formula(fitted: Lattice, samples: np.ndarray) -> Lattice | None:
    """Of the ways in which programs make such a lattice, that which gives most samples exactly."""
    if not fitted.is_valid:
        return None
    largest = samples[np.abs(samples).argmax()]
    scale = largest / np.rint(np.float64(largest) / fitted.scale)  # if it runs through zero
    scales = float(np.float32(fitted.scale)), float(f"{fitted.scale:.6g}"), float(scale)
    formulas = [Lattice(divisor=float(np.rint(1 / fitted.scale)))]
    formulas += [*map(Lattice, scales), fitted]
    best, most_exact = None, -1
    for lattice in formulas:
        if not lattice.is_valid or not 0.99 < lattice.step / fitted.step < 1.01:
            continue
        points = lattice.snap(samples)[1]
        is_near = is_within(samples, points, lattice.drift(abs(largest)))
        if is_near.mean() >= _LEAST_SHARE and (exact := np.sum(points == samples)) > most_exact:
            best, most_exact = lattice, exact
    return best


def _decimal_lattice(samples: np.ndarray) -> Lattice | None:
    """Decimals may be too far apart for gaps to show their step, or too near the floats' own."""
    spacing = np.median(np.spacing(np.abs(samples)))
    best, most_exact = None, _LEAST_SHARE
    for lattice in (Lattice(divisor=10.0**digits) for digits in range(_MOST_DECIMALS + 1)):
        if lattice.step < 2 * spacing:
            break
        # A further digit costs every sample over three bits, and an exception costs it about 32.
        if (exact := np.mean(lattice.snap(samples)[1] == samples)) > most_exact:
            best, most_exact = lattice, exact + 0.1
    return best


def _middle(values: np.ndarray, count: int) -> np.ndarray:
    return values[max(len(values) - count, 0) // 2 :][:count]
