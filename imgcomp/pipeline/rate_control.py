"""Find the step at which an encoder just meets a target."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imgcomp.formats.blobs import Blob

_MOST_FREE_TRIALS = 6  # after these, bisection bounds the rest
_LATE_TOLERANCES = 4  # so many will do after the affordable trials, and twice that after each more
_CAUTION = 0.08  # of the change of margin that a jump is to make
_SLOPE_NOISE = 0.25  # of a guess's slope, as a share of it


class Trial(NamedTuple):
    setting: int
    margin: float  # by how much the target is met; negative when it is missed
    data: Blob


class Budget(NamedTuple):
    """How many trials a search should need, and what helps it to keep to that."""

    trials: float = math.inf
    noise: float = 0  # by which a trial's margin strays from a smooth curve
    draft: Callable[[int], float] | None = None  # a setting's margin, quickly and roughly
    draft_noise: float = 0


class _Point(NamedTuple):
    guess: float
    margin: float
    variance: float


def just_meet(
    attempt: Callable[[int], Trial],
    settings: range,
    guesses: np.ndarray,
    tolerance: float,
    budget: Budget | None = None,
) -> Trial:
    """A trial whose margin is from 0 to `tolerance`, or else the nearest to that.

    `guesses` are the likely margins of the `settings`, and rise. If no setting meets the target,
    the result has a negative margin and is the best that was seen.
    """
    affordable, noise, draft, draft_noise = budget or Budget()
    lowest, highest, aim = 0, len(settings) - 1, tolerance / 2
    trials: list[Trial] = []
    points: list[_Point] = []
    if draft is not None:
        place = _nearest(guesses, aim)
        points.append(_Point(guesses.item(place), draft(settings[place]), draft_noise**2))
    while True:
        is_bracketed = lowest > 0 and highest < len(settings) - 1
        if is_bracketed and len(trials) >= _MOST_FREE_TRIALS:
            place = (lowest + highest) // 2
        else:
            place = min(max(_nearest(guesses, _guess_for(aim, points)), lowest), highest)
        trials.append(trial := attempt(settings[place]))
        points.append(_Point(guesses.item(place), trial.margin, noise**2))
        lowest, highest = (place + 1, highest) if trial.margin < 0 else (lowest, place - 1)
        best = min(trials, key=lambda one: (one.margin < 0, abs(one.margin), len(one.data)))
        late = len(trials) - affordable
        enough = tolerance * (1 if late < 0 else _LATE_TOLERANCES * 2**late)
        if 0 <= best.margin <= enough or lowest > highest:
            return best
        aim = tolerance / 2
        if late >= -1 and not 0 <= best.margin <= tolerance * _LATE_TOLERANCES:
            # With no trial to spare and none to fall back on, keep clear of a miss.
            caution = min(_CAUTION * abs(aim - trial.margin), 2 * tolerance)
            aim = max(aim + caution, noise * (late + 2))


def _nearest(rising: np.ndarray, wanted: float) -> int:
    above = min(max(int(rising.searchsorted(wanted)), 1), len(rising) - 1)
    return max(above - int(wanted - rising[above - 1] < rising[above] - wanted), 0)


def _guess_for(margin: float, points: list[_Point]) -> float:
    """The guess that really stands for this margin, by a line through the last two points."""
    if len(points) < 2:
        return margin + sum(point.guess - point.margin for point in points)
    before, last = points[-2:]
    found, guessed = last.margin - before.margin, last.guess - before.guess
    variance = before.variance + last.variance
    noise = max(variance, found**2) if found * guessed < 0 else variance  # margins only rise
    # Points that are close say little of the slope. On a plateau it must shrink, so jumps grow.
    prior = noise / _SLOPE_NOISE**2 * 4.0 ** min(3 - len(points), 0)
    slope = min(max((found * guessed + prior) / (guessed**2 + prior), 4.0 ** -len(points)), 8)
    back = last.variance / variance if variance else 0
    return last.guess - back * guessed + (margin - last.margin + back * found) / slope
