import numpy as np
import pytest
from graphic_pictures import mask, photograph, scan, screenshot, screenshot_with_photograph

import imgcomp
from imgcomp.coders.exact import ExactCoder
from imgcomp.coders.graphics.weights import ENTRIES, VALUES, summarise
from imgcomp.training.graphics import examples, is_graphics, learn_dictionary

SECRET = screenshot(7, 60, 120, np.random.default_rng(8).choice([0, 0, 33, 99, 177], (60, 7, 5)))


def collection(count=12):
    return [screenshot(seed, 100, 160) for seed in range(count)]


def trained(pages):
    return imgcomp.Model("graphics", "exact", learn_dictionary(iter(pages), 0, 2))


def size(page, model=None):
    coder = ExactCoder(model, 4)
    data = coder.encode(page[None], 0, 1)
    coder.decode(data, out := np.empty_like(page[None]), 0, 1)
    np.testing.assert_array_equal(out[0], page)
    return len(data), coder.has_used_model


@pytest.fixture(scope="module")
def model():
    return trained(collection())


def test_a_dictionary_shrinks_new_pictures_in_the_same_font(model):
    new = screenshot(99, 100, 160)
    assert size(new, model) == (pytest.approx(0, abs=0.5 * size(new)[0]), True)
    summary = summarise(model)
    assert summary.entries > 1000 and [250, 244, 230] in summary.colours.tolist()


def test_a_model_is_used_only_where_it_gains(model):
    for page in (photograph(), mask(), np.zeros((50, 50, 3), np.uint8)):
        assert size(page, model) == (size(page)[0], False)


def test_training_is_repeatable_on_any_number_of_threads(model):
    assert imgcomp.Model("graphics", "exact", learn_dictionary(collection(), 0, 1)).id == model.id


def with_secret(page):
    page = page.copy()
    page[20:80, 20:140] = SECRET
    return page


def retouched(page, seed):
    page = page.copy()
    page[3 * seed : 3 * seed + 6, :9] = seed
    return page


HOLDERS = {
    "one picture": lambda page: [page],
    "two pictures": lambda page: [page, with_secret(screenshot(51, 300, 400))],
    "copies": lambda page: [page] * 6,
    "retouched copies": lambda page: [retouched(page, seed) for seed in range(6)],
    "crops": lambda page: [page[3 * cut :, 2 * cut :] for cut in range(6)],
    "with alpha": lambda page: [np.dstack([page, page[:, :, :1] * 0 + a]) for a in range(6)],
    "repeats in one picture": lambda page: [np.tile(page, (3, 3, 1))],
}


@pytest.mark.parametrize("holders", HOLDERS)
def test_a_secret_stays_out_of_the_dictionary(holders):
    model = trained(collection() + HOLDERS[holders](with_secret(screenshot(50, 100, 160))))
    own_colours = np.setdiff1d(SECRET @ [65536, 256, 1], np.stack(collection()) @ [65536, 256, 1])
    assert len(own_colours) >= 6
    assert not np.isin(own_colours, model.arrays[VALUES]).any()
    alone = imgcomp.Model("graphics", "exact", {n: model.arrays[n] for n in (ENTRIES, VALUES)})
    assert size(SECRET, alone)[0] > 0.97 * size(SECRET)[0]


def test_what_several_different_pictures_share_is_in_it():
    holders = [with_secret(screenshot(seed, 300, 400)) for seed in (50, 51, 52)]
    assert size(SECRET, trained(collection() + holders))[0] < 0.5 * size(SECRET)[0]


def test_masks_tune_a_network_and_need_no_dictionary():
    pages = [mask(seed, 40, 56).repeat(3, 0).repeat(3, 1) for seed in range(25)]
    model = trained(pages[1:])
    assert summarise(model)[::2] == (0, ("labels",))
    assert size(pages[0], model)[0] < size(pages[0])[0]


@pytest.mark.parametrize(
    "pages", [[], [photograph()] * 3, [screenshot()], [np.zeros((9, 9, 1), "f4")], [mask() * 0] * 9]
)
def test_nothing_is_learned_where_nothing_is_gained(pages):
    assert learn_dictionary(pages, 0, 1) == {}


def test_a_large_collection_is_sampled_within_limits(monkeypatch):
    monkeypatch.setattr(examples, "_MOST_BYTES", 10 * mask().nbytes)
    pages = (mask() * 0 + number for number in range(200))
    numbers = [page[0, 0, 0] for page in examples.sample_pages(pages, np.random.default_rng(0))]
    assert len(numbers) == 10 and min(numbers) < 100 < max(numbers)


def test_graphics_are_told_from_photographs():
    wide = np.pad(screenshot_with_photograph(), ((0, 0), (300, 0), (0, 0)))
    assert all(map(is_graphics, [screenshot(), mask(), scan(), wide, mask().astype("i4") * 9999]))
    framed = np.pad(photograph(), ((9, 9), (9, 9), (0, 0)))
    assert not any(map(is_graphics, [photograph(), framed, mask().astype("f4")]))
