import numpy as np

import imgcomp
from imgcomp.options import TrainOptions
from imgcomp.primitives.picture import new_picture
from imgcomp.training import train_to_embed
from imgcomp.training.fit import tiles_of
from imgcomp.training.threshold import fit_norm, read_norm


def test_normal_measures_are_seldom_flagged_and_strays_do_not_hide(random):
    mixing = random.normal(0, 0.3, (6, 6)) * [1, 1, 1, 1, 1, 0]
    learned, fresh = random.normal(size=(2, 2000, 6)) @ mixing
    learned[:150, :5] += 5
    norm = fit_norm(learned, None, trusted=0.9)
    assert (norm.scores(fresh) > norm.threshold).mean() < 0.005
    assert (norm.scores(learned[:150]) > norm.threshold).all()


def test_tiles_cover_a_picture_once(random):
    for height, width in random.integers(1, 600, (30, 2)):
        pixels = random.integers(0, 256, (height, width, 1), np.uint8)
        tiles = tiles_of([new_picture(pixels)], 100)
        assert sum(int(tile.pixels.sum()) for tile in tiles) == pixels.sum()
        assert all(0 < side <= 192 for tile in tiles for side in tile.pixels.shape)


def test_only_a_model_that_keeps_its_notes_gets_a_threshold(sample):
    page = sample("camera")[..., None]
    trained = imgcomp.train(page, method="pca")
    embedded = train_to_embed([page], TrainOptions("pca"), threads=1)
    assert trained.id == embedded.id
    assert read_norm(trained).threshold > 4 and read_norm(embedded) is None


def test_the_mixture_notes_a_falling_curve(sample):
    values = imgcomp.train(sample("grass"), epochs=3).notes["curve"]["values"]
    assert len(values) == 4 and values[-1] < values[0]
