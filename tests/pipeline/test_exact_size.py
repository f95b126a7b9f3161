import numpy as np
import pytest

import imgcomp
from imgcomp.pipeline.exact_size import estimate_exact_bytes, fewest_exact_bytes


@pytest.mark.parametrize("side", [48, 300])
@pytest.mark.parametrize("name", ["chelsea", "coffee"])
def test_the_guess_errs_low_and_the_estimate_is_near(sample, name, side):
    page = sample(name)[-side:, 100 : 100 + side]
    size = len(imgcomp.encode(page))
    assert size / 2 < fewest_exact_bytes(page) < size
    assert estimate_exact_bytes(page) == pytest.approx(size, rel=0.25)


def test_drawings_and_deep_samples_get_no_guess(sample):
    page = sample("coffee")
    assert fewest_exact_bytes(page // 64 * 64) == fewest_exact_bytes(page.astype(np.uint16)) == 0
