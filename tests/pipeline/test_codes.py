import numpy as np
import pytest

from imgcomp.channels import usual_channels
from imgcomp.pipeline.codes import _survey, find_codes


def codes(page, **options):
    page = np.atleast_3d(page)
    return find_codes(page, usual_channels(page.shape[2]), **options)


def regions(random, side, count, labels):
    """A Voronoi diagram."""
    places = np.indices((side, side)).reshape(2, -1, 1).astype(np.float32)
    seeds = random.integers(0, side, (2, 1, count)).astype(np.float32)
    return labels[((places - seeds) ** 2).sum(axis=0).argmin(axis=1)].reshape(side, side)


@pytest.mark.parametrize("seed", range(12))
def test_class_and_instance_maps_are_codes(seed):
    random = np.random.default_rng(seed)
    side, classes = random.choice([24, 64, 128]), random.choice([2, 12, 40, 200, 3000])
    count = side**2 // random.integers(30, 300) + 2
    labels = random.integers(0, classes, count).astype(np.uint8 if classes < 256 else np.uint16)
    assert codes(regions(random, side, count, labels)) == {0}


def test_labels_need_no_regions_if_they_are_few(random):
    assert codes(random.integers(0, 21, (64, 64), np.uint8)) == {0}
    assert codes(random.integers(0, 50, (64, 64), np.uint8) * 5) == {0}
    assert codes(random.integers(0, 256, (30, 3), np.uint8)[random.integers(0, 30, (64, 64))]) == {
        0,
        1,
        2,
    }


@pytest.mark.parametrize("name", ["astronaut", "camera", "chelsea", "coffee", "grass"])
def test_photographs_are_not(sample, name):
    assert not codes(sample(name)) and not codes(sample(name)[150:182, 200:232])


def test_only_the_channel_that_holds_labels_is_found(sample, random):
    page = sample("astronaut")[:128, 150:278].copy()
    page[..., 2] = regions(random, 128, 60, random.integers(0, 99, 60))
    assert codes(page) == {2}
    assert codes(np.dstack([page[..., :2]] * 2 + [page[..., 2]])) == {4}


def test_faint_colour_counts_only_if_asked(sample):
    faint = sample("astronaut") // 9
    assert not codes(faint) and codes(faint, least_span=32) == {0, 1, 2}


@pytest.mark.parametrize("stride", [1, 7])
def test_the_survey_agrees_with_numpy(random, stride):
    page = random.choice([-5, 0, 1, 9], (19, 23, 3), p=[0.1, 0.6, 0.2, 0.1]).astype(np.int16)
    wide = np.pad(page[..., 1:].astype(int), ((1, 0), (1, 0), (0, 0)), "reflect")
    pixels = wide[1:, 1:].reshape(-1, 2)[::stride]
    gaps = np.array(
        [
            np.abs(other - wide[1:, 1:]).max(axis=2).ravel()[::stride]
            for other in (wide[1:, :-1], wide[:-1, 1:])
        ]
    )
    sizes = np.unique(pixels, axis=0, return_counts=True)[1]
    expected = len(pixels), len(sizes), np.ptp(pixels), (gaps == 0).sum(), (gaps >= 3).sum()
    assert _survey(page, 1, 2, stride)[:6] == (*expected, np.sort(sizes)[-2:].sum())


def test_a_coloured_map_may_have_as_many_classes_as_a_grey_one(random):
    colours = random.integers(0, 256, (60, 3), np.uint8)
    assert codes(colours[random.integers(0, 60, (64, 64))]) == {0, 1, 2}
