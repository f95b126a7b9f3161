import numpy as np
import pytest

import imgcomp
from imgcomp.channels import usual_channels
from imgcomp.pipeline.forecast import KNOTS, forecast
from imgcomp.pipeline.rate_control import Budget, Trial, just_meet
from imgcomp.pipeline.spectrum import sample_spectrum
from imgcomp.pipeline.targets import PageEncoder
from imgcomp.primitives.dct import dct_basis
from imgcomp.primitives.picture import channel_ranges

SETTINGS = range(4096)[::-1]


def search(margin, start=500, budget=None):
    seen = []

    def attempt(setting):
        seen.append(setting)
        return Trial(setting, margin(setting), b"")

    guesses = 0.1 + (start - np.array(SETTINGS)) * 0.01
    return just_meet(attempt, SETTINGS, guesses, 0.2, budget), len(seen)


@pytest.mark.parametrize("slope", [0.003, 0.01, 0.04])
def test_a_straight_line_takes_few_trials(slope):
    found, trials = search(lambda setting: (900 - setting) * slope)
    assert 0 <= found.margin <= 0.2 and trials <= 3


def test_a_draft_is_never_the_result():
    budget = Budget(2, 0.01, lambda setting: (900 - setting) * 0.013 + 0.2, 0.3)
    found, trials = search(lambda setting: (900 - setting) * 0.013, 800, budget)
    assert 0 <= found.margin == (900 - found.setting) * 0.013 <= 0.2 and trials <= 2


def test_noise_that_reverses_the_slope_is_not_taken_for_a_plateau():
    def margin(setting):
        assert setting < 1000
        return 0.9 if setting == 500 else (720 - setting) * 0.01

    assert 0 <= search(margin, budget=Budget(noise=0.05))[0].margin <= 0.2


@pytest.mark.parametrize(("budget", "most"), [(None, 25), (Budget(2, 0.01), 6)])
def test_a_cliff_ends_on_its_good_side(budget, most):
    found, trials = search(lambda setting: 5.0 if setting <= 1234 else -5.0, budget=budget)
    assert found.margin == 5 and trials < most


@pytest.mark.parametrize("budget", [None, Budget(3, 0.2)])
def test_a_target_out_of_reach_gives_the_best_miss(budget):
    found, trials = search(lambda setting: -1 - max(setting, 300) / 1000, 2000, budget)
    assert found.margin == -1.3 and trials < 8


def test_a_spectrum_is_the_dct_of_each_block_less_its_left(random):
    page = random.integers(-999, 999, (13, 21, 2)).astype(np.int16)
    padded = np.pad(page, ((0, 3), (1, 3), (0, 0)), "edge").astype(float)
    windows = [padded[y : y + 8, x : x + 9] for y in (0, 8) for x in (0, 8, 16)]
    blocks = [(window[:, 1:] - window[:, 0].mean(axis=0)).reshape(64, 2) for window in windows]
    spectrum, share = sample_spectrum(page, 9)
    assert share == 1 and np.allclose(spectrum.T, np.vstack(dct_basis(8) @ blocks), atol=0.01)
    assert sample_spectrum(page, 3)[1] == 0.5


@pytest.mark.parametrize("name", ["camera", "chelsea"])
def test_a_forecast_is_near_the_mixture(sample, name):
    page = np.atleast_3d(sample(name))
    guess = forecast(page, usual_channels(page.shape[2]), channel_ranges(page), page[..., 0].size)
    data, step = imgcomp.encode(sample(name), quality=50), 11.6 * 16
    error = np.mean((imgcomp.decode(data) - sample(name).astype(float)) ** 2)
    assert np.interp(step, KNOTS, guess.size) == pytest.approx(len(data), rel=0.25)
    assert np.interp(step, KNOTS, guess.mean_squared_error) == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize(
    "target", [{"psnr": 33}, {"psnr": 39}, {"bpp": 0.4}, {"ratio": 8}], ids=str
)
def test_a_photograph_takes_a_draft_and_at_most_two_trials(sample, monkeypatch, target):
    efforts, encode = [], PageEncoder._encode

    def counted(self, code, options):
        efforts.append(options.effort)
        return encode(self, code, options)

    monkeypatch.setattr(PageEncoder, "_encode", counted)
    for pixels in sample("coffee")[:256, :256], sample("camera")[100:356].astype(np.int16) * 16:
        efforts.clear()
        imgcomp.encode(pixels, **target)
        assert efforts in ([1, None], [1, None, None])
