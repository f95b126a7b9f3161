import pytest

from imgcomp.pipeline.rate_control import Trial, just_meet


def search(margin, start=500):
    seen = []

    def attempt(setting):
        seen.append(setting)
        return Trial(setting, margin(setting), b"")

    return just_meet(attempt, start, range(4096), -0.01, 0.2), len(seen)


@pytest.mark.parametrize("slope", [0.003, 0.01, 0.04])
def test_a_straight_line_takes_few_trials(slope):
    found, trials = search(lambda setting: (900 - setting) * slope)
    assert 0 <= found.margin <= 0.2 and trials <= 3


def test_a_cliff_ends_on_its_good_side():
    found, trials = search(lambda setting: 5.0 if setting <= 1234 else -5.0)
    assert found.margin == 5 and trials < 25


def test_a_target_out_of_reach_gives_the_best_miss():
    found, trials = search(lambda setting: -1 - max(setting, 300) / 1000, start=2000)
    assert found.margin == -1.3 and trials < 8
