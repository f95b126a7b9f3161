import numba
import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

from imgcomp.analysis.evaluation.clock import timed
from imgcomp.analysis.evaluation.curves import Point, compare_curves, mean_between

EVERYWHERE = (0, np.inf)


def curve(qualities, factor=1.0):
    return [Point(round(factor * 2 ** (db / 2)), db, 9, 255, factor, 1.0) for db in qualities]


def test_the_mean_is_that_of_scipys_interpolation(random):
    for count in [2, 3, 4, 8] * 25:
        x, y = np.sort(random.uniform(20, 50, count)), random.normal(size=(count, 3)).round(1)
        low, high = np.sort(random.uniform(x[0], x[-1], 2))
        expected = PchipInterpolator(x, y).integrate(low, high) / (high - low)
        assert mean_between(x, y, low, high) == pytest.approx(expected)


def test_only_the_overlap_within_the_window_counts():
    ours, theirs = curve([25, 31, 38], 0.5), curve([33, 36, 41, 50])
    found = compare_curves(ours, theirs, 100, (30, 42))
    assert (found.low, found.high, found.bd_rate) == pytest.approx((33, 38, -50), abs=0.01)
    assert found.ours.encode_seconds == pytest.approx(0.5 / 100)
    assert compare_curves(ours, theirs, 100, (30, 35)).high == 35
    assert compare_curves(ours, curve([37.5, 45]), 100, EVERYWHERE) is None


def test_exact_repeated_and_beaten_points_do_not_bend_the_curve():
    ours, theirs = curve([30, 35, 40], 0.5), curve([30, 40, 60])
    exact = Point(2**21, None, 0, 255, 1, 1)
    noisy = [exact, *ours, ours[1], *curve([33], 40), *curve([55], 9)]
    expected = compare_curves(ours, theirs, 1, EVERYWHERE)
    assert compare_curves(noisy, theirs, 1, EVERYWHERE) == expected
    assert compare_curves([exact, exact], theirs, 1, EVERYWHERE) is None


def test_a_call_that_compiles_is_timed_again():
    kernel, calls = numba.njit(lambda x: x + 1), []
    for expected_calls in 2, 3:
        assert timed(lambda: calls.append(0) or kernel(1))[0] == 2
        assert len(calls) == expected_calls
