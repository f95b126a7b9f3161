"""Find the step at which an encoder just meets a target."""

import math
from collections.abc import Callable
from typing import NamedTuple

from imgcomp.formats.blobs import Blob

_MOST_FREE_TRIALS = 6  # after these, bisection bounds the rest
_LONGEST_JUMP = 1024
_SHORTEST_BASE = 96  # between two rough trials, for their slope to mean something


class Trial(NamedTuple):
    setting: int
    margin: float  # by how much the target is met; negative when it is missed
    data: Blob


def just_meet(
    attempt: Callable[[int], Trial], start: int, limits: range, slope: float, tolerance: float
) -> Trial:
    """A trial whose margin is from 0 to `tolerance`, or else the nearest to that.

    `slope` is the usual change of margin for a setting higher by one. If no setting within
    `limits` meets the target, the result has a negative margin and is the best that was seen.
    """
    lowest, highest = limits[0], limits[-1]
    setting = min(max(start, lowest), highest)
    trials: list[Trial] = []
    while True:
        trial = attempt(setting)
        trials.append(trial)
        if 0 <= trial.margin <= tolerance:
            return trial
        if (trial.margin < 0) == (slope > 0):
            lowest = setting + 1
        else:
            highest = setting - 1
        if lowest > highest:
            met = [trial for trial in trials if trial.margin >= 0]
            if met:
                return min(met, key=lambda trial: (trial.margin, len(trial.data)))
            return max(trials, key=lambda trial: trial.margin)
        is_bracketed = lowest > limits[0] and highest < limits[-1]
        if is_bracketed and len(trials) >= _MOST_FREE_TRIALS:
            setting = (lowest + highest) // 2
        else:
            setting = min(max(setting + _next_jump(trials, slope, tolerance), lowest), highest)


def estimate(
    attempt: Callable[[int], Trial], start: int, limits: range, slope: float, tolerance: float
) -> tuple[int, float]:
    """A better `start` and `slope` for `just_meet`, from an `attempt` that is cheap but rough."""
    trials = [attempt(start)]
    for _ in range(2):
        change = _next_jump(trials, slope, tolerance)
        if abs(change) < _SHORTEST_BASE and len(trials) > 1:
            break
        setting = trials[-1].setting + int(math.copysign(max(abs(change), _SHORTEST_BASE), change))
        if setting not in limits:
            return start, slope
        trials.append(attempt(setting))
    measured = _measured_slope(trials, slope)
    if not 0.2 < measured / slope < 3:  # a blank or otherwise untypical sample
        return start, slope
    return trials[-1].setting + _next_jump(trials, slope, tolerance), measured


def jump(margin: float, slope: float, tolerance: float) -> int:
    """The change of setting that should bring `margin` to the middle of the tolerance."""
    return round(min(max((tolerance / 2 - margin) / slope, -_LONGEST_JUMP), _LONGEST_JUMP))


def _next_jump(trials: list[Trial], usual_slope: float, tolerance: float) -> int:
    return jump(trials[-1].margin, _measured_slope(trials, usual_slope), tolerance)


def _measured_slope(trials: list[Trial], usual: float) -> float:
    """The secant of the last two trials. On a plateau it shrinks, so that jumps grow."""
    if len(trials) < 2:
        return usual
    before, last = trials[-2:]
    relative = (last.margin - before.margin) / (last.setting - before.setting) / usual
    return usual * (min(relative, 8) if relative > 4.0 ** -len(trials) else 4.0 ** -len(trials))
