"""Files and models with a correct checksum but wrong contents. Run as a script to go on longer."""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import imgcomp
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.container import Section, read_container, write_container


def mutated(data, random):
    body = bytearray(read_container(data)[Section.PIXELS])
    for _ in range(random.integers(1, 4)):
        place = int(len(body) * random.random() ** 4)  # mostly the headers
        body[place : place + random.choice([0, 1, 1, 1, 50])] = random.bytes(random.integers(2))
        body = body or bytearray(1)
    return write_container({Section.PIXELS: bytes(body)})


def mutated_model(model, random):
    arrays = dict(model.arrays)
    name = random.choice(list(arrays))
    array, limits = arrays.pop(name), np.iinfo(model.arrays[name].dtype)
    match random.integers(5):
        case 0 if array.ndim:
            arrays[name] = np.delete(array, 0, axis=random.integers(array.ndim))
        case 1:
            arrays[name] = np.full_like(array, random.choice([limits.min, 0, 1, limits.max]))
        case 2 | 3:
            arrays[name] = random.integers(limits.min, limits.max, array.shape, array.dtype)
    return imgcomp.Model(model.method, model.kind, arrays)


def cases(photo, models):
    deep = photo[:40, :50, 0].astype(np.uint16) * 3
    deep[5, 5] = 60000
    for model in models:
        other = {"tune": "perceptual"} if model.method == "mixture" else {"fixed_rate": True}
        thumbnails = [photo[:28, :28, 0], photo[:61, :50]] * (model.method == "mixture")
        for pixels in (photo[:100, :110], deep, np.stack([photo[:9, :12, :2]] * 2), *thumbnails):
            for options in ({"quality": 60}, {"quality": 30, **other}, {"max_error": 1}):
                yield model, pixels, options, imgcomp.encode(pixels, model, **options)


def survives(call, *arguments, **options):
    """Whether the call returned. Any exception but imgcomp's own is a failure."""
    try:
        call(*arguments, max_pixels=200_000, threads=1, **options)
    except imgcomp.Error:
        return False
    return True


def attack(case, random):
    model, pixels, options, data = case
    outcomes = [survives(imgcomp.decode, mutated(data, random), model) for _ in range(30)]
    crafted = mutated_model(model, random)
    body = bytes(read_container(data)[Section.PIXELS])
    renamed = body.replace(bytes.fromhex(model.id), bytes.fromhex(crafted.id))
    survives(imgcomp.decode, write_container({Section.PIXELS: renamed}), crafted)
    survives(imgcomp.encode, pixels, crafted, **options)
    return outcomes


def test_crafted_input_decodes_or_is_refused(sample, trained, random):
    models = [builtin_model(), *map(trained, ("pca", "kmeans", "autoencoder"))]
    outcomes = [o for case in cases(sample("chelsea"), models) for o in attack(case, random)]
    assert 0 < np.mean(outcomes) < 0.5


if __name__ == "__main__":  # NUMBA_BOUNDSCHECK=1 python tests/pipeline/test_crafted.py MINUTES
    photo = np.asarray(Image.open(Path(__file__).parents[2] / "sample_images/chelsea.png"))
    kinds = ("pca", 8), ("pca", 5), ("kmeans", 8), ("kmeans", 6), ("autoencoder", 7)
    models = [imgcomp.train(photo, method=method, block_size=size) for method, size in kinds]
    every_case, seed = list(cases(photo, [builtin_model()] * 2 + models)), 0
    deadline = time.monotonic() + 60 * float(sys.argv[1])
    while time.monotonic() < deadline:
        print(seed := seed + 1, end="\r", flush=True)
        attack(every_case[seed % len(every_case)], np.random.default_rng(seed))
    print(seed, "rounds without a fault")
