import numpy as np
import pytest
from PIL import Image

import imgcomp
from imgcomp.options import BLOCK_METHODS, METHODS
from imgcomp.training.sample import sample_tiles, worth_reading


def quickly(images, method, **options):
    return imgcomp.train(
        images, method=method, **options, **({} if method == "pca" else {"epochs": 2})
    )


@pytest.mark.parametrize("method", BLOCK_METHODS)
def test_the_seed_alone_decides_the_model(method, sample):
    images = [sample("chelsea")[:160], sample("grass")[:160]]
    first, again, other = (
        quickly(images, method, seed=seed, threads=threads)
        for seed, threads in ((1, 1), (1, 3), (2, 1))
    )
    assert first.to_bytes() == again.to_bytes() and first.id != other.id


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "images",
    [
        [np.full((40, 40, 3), 9, np.uint8)] * 3,
        [np.array([[7]], np.uint8)],
        [np.arange(120, dtype=np.uint16).reshape(10, 12) * 500] * 20,
    ],
    ids=["flat", "one pixel", "duplicates"],
)
def test_degenerate_input_gives_a_model_that_works(method, images, sample, psnr):
    model, photo = quickly(images, method), sample("chelsea")[:64, :96]
    assert psnr(photo, imgcomp.decode(imgcomp.encode(photo, model), model)) > 20


def test_arrays_files_and_folders_give_the_same_model(sample, tmp_path):
    images = [sample("chelsea")[:99], sample("camera")[:99]]
    paths = [tmp_path / "a.png", tmp_path / "b.PNG"]
    for pixels, path in zip(images, paths, strict=True):
        Image.fromarray(pixels).save(path)
    (tmp_path / "notes.txt").write_text("not an image")
    sources = images, iter(images), paths, tmp_path, str(tmp_path)
    assert len({imgcomp.train(source, method="pca").id for source in sources}) == 1


@pytest.mark.parametrize("images", [[], "no such file.png", 5])
def test_nothing_to_train_on_is_an_error(images):
    with pytest.raises(imgcomp.ImageError):
        imgcomp.train(images, method="pca")


def test_the_sample_is_bounded_and_even(random):
    pages = (np.zeros((64, 64, 1), np.uint8) for _ in range(2000))
    sample = sample_tiles(pages, 32, 1_000_000, random)
    assert 400_000 < sum(tile.picture.pixels.nbytes for tile in sample.tiles) < 1_000_000
    assert sample.pages == 2000 and 900 < np.mean([tile.page for tile in sample.tiles]) < 1100


@pytest.mark.parametrize(
    ("count", "size", "read"),
    [(0, 1, 0), (300, 1000, 300), (50_000, 200, 20_000), (5000, 4 << 20, 100), (90, 1 << 30, 20)],
)
def test_only_so_many_files_are_read(count, size, read):
    chosen = worth_reading(range(count), [size] * count, 0)
    assert len(set(chosen)) == read and chosen == sorted(chosen)
    assert not chosen or 0.3 < np.mean(chosen) / count < 0.7
