import numpy as np

from imgcomp.analysis.outliers.verdict import Origin, judged
from imgcomp.training.threshold import Norm, fit_norm


def measures_at(scores):
    """Which score just these under `plain_norm`."""
    return np.outer(scores, [0, 1, 0, 0, 0, 0])


def plain_norm(threshold):
    return Norm(np.zeros(5), np.eye(5), np.array([0, 1]), threshold, None)


def test_a_threshold_falls_into_a_clear_gap():
    measures = measures_at([*np.linspace(1, 4, 100), 7, 7.5, 8, 9, 30])
    scores, threshold, origin = judged(measures, plain_norm(12), None)
    assert (np.count_nonzero(scores > threshold), threshold, origin) == (5, 5.5, Origin.GAP)
    assert judged(measures, plain_norm(6), None)[1:] == (6, Origin.TRAINING)


def test_a_smooth_tail_and_a_gap_between_low_scores_change_nothing():
    for scores in np.geomspace(1, 11, 100), [1] * 90 + [3] * 10, [1] * 50 + [9] * 50, [1, 1, 9]:
        assert judged(measures_at(scores), plain_norm(12), None)[1] == 12


def test_a_long_tail_raises_few_alarms(random):
    measures = random.standard_t(5, (2000, 1)) * random.standard_t(9, (2000, 6)) * [*[0.3] * 5, 0]
    scores, threshold, _ = judged(measures, None, None)
    by_the_bell = np.mean(scores > fit_norm(measures, None, 0.75).threshold)
    assert np.mean(scores > threshold) < 0.75 * by_the_bell


def test_an_image_that_takes_far_more_bits_scores_above_one_that_takes_far_fewer():
    hard, simple, usual = plain_norm(5).scores(np.outer([4.5, -4.5, 2], [1, 0, 0, 0, 0, 0]))
    assert hard > 2 * simple and (simple, usual) == (4.5, 2)
