import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from imgcomp.analysis.evaluation.metrics import ssim, ssimulacra2


def plain_ssim(x, y, peak):
    def blurred(planes):
        return gaussian_filter(planes, (1.5, 1.5, 0), radius=(5, 5, 0))[5:-5, 5:-5]

    x, y = x / float(peak), y / float(peak)
    mx, my = blurred(x), blurred(y)
    spreads, shared = blurred(x * x) - mx**2 + blurred(y * y) - my**2, blurred(x * y) - mx * my
    return np.mean(
        (2 * mx * my + 1e-4) * (2 * shared + 9e-4) / (mx**2 + my**2 + 1e-4) / (spreads + 9e-4)
    )


def test_ssim_is_scikit_images(sample):
    photo = sample("astronaut")
    assert ssim(photo, photo // 16 * 16, 255) == pytest.approx(0.88634091537, abs=1e-9)
    assert ssim(photo, photo, 255) == pytest.approx(1)


@pytest.mark.parametrize("shape", [(11, 11, 1), (300, 260, 2), (12, 90, 5)])
@pytest.mark.parametrize("dtype", ["u2", "i2"])
def test_ssim_of_deep_samples(random, shape, dtype):
    x = random.integers(0, 4000, shape).astype(dtype)
    y = x + random.integers(0, 900, shape).astype(dtype)
    assert ssim(x, y, 4095) == pytest.approx(plain_ssim(x, y, 4095))


def test_holes_are_left_out_and_some_pages_have_no_score(random):
    x = random.random((40, 40, 1), np.float32)
    x[:, 30:] = np.nan
    assert ssim(x, x**2, 1) == pytest.approx(plain_ssim(x[:, :30], x[:, :30] ** 2, 1), abs=1e-6)
    assert ssim(x[:10], x[:10], 1) is ssim(x[:, 25:], x[:, 25:], 1) is ssimulacra2(x, x, 1) is None
