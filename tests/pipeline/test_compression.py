"""Each method's size and quality on the sample images, so that no change loses either unseen.

After a change that is meant, `pytest -s` on this file prints the new rows.
"""

from math import inf

import pytest

import imgcomp

IMAGES = ("astronaut", "camera", "chelsea", "coffee", "grass")
SETTINGS = {
    "q70": {"quality": 70},
    "q30": {"quality": 30},
    "fastest": {"quality": 70, "effort": 1},
    "perceptual": {"quality": 70, "tune": "perceptual"},
    "fixed rate": {"quality": 70, "fixed_rate": True},
    "exact": {"lossless": True},
    "within 2": {"max_error": 2},
}
# The bytes and the PSNR of each image. Without a method, there is no model.
PINNED = {
    ("mixture", "q70"):
        [(38706, 40.75), (27178, 40.49), (20344, 41.94), (45867, 40.48), (86978, 37.95)],
    ("mixture", "q30"):
        [(11650, 34.48), (4727, 30.82), (5261, 34.43), (11174, 33.03), (25417, 26.65)],
    ("mixture", "fastest"):
        [(43367, 40.49), (28743, 40.19), (21494, 41.57), (51419, 40.21), (88980, 37.89)],
    ("mixture", "perceptual"):
        [(27485, 38.7), (18266, 36.6), (15635, 39.94), (33560, 38.19), (54284, 31.62)],
    ("pca", "q70"):
        [(61720, 40.29), (35603, 40.19), (28682, 41.47), (70663, 39.91), (101205, 38.39)],
    ("pca", "fixed rate"):
        [(182004, 38.9), (91985, 37.89), (64750, 40.89), (179449, 38.64), (124753, 38.12)],
    ("gha", "q70"):
        [(61754, 40.29), (35607, 40.2), (28630, 41.45), (70667, 39.9), (101225, 38.38)],
    ("gha", "fixed rate"):
        [(182516, 38.95), (91985, 37.9), (64750, 40.88), (178975, 38.62), (124241, 38.02)],
    ("kmeans", "q70"):
        [(57888, 37.52), (30715, 36.52), (27765, 36.9), (61483, 32.54), (84296, 28.59)],
    ("kmeans", "fixed rate"):
        [(160304, 37.53), (86039, 37.07), (59084, 37.32), (173975, 32.88), (85527, 28.62)],
    ("som", "q70"):
        [(64784, 37.98), (34554, 37.85), (31373, 37.97), (70100, 32.74), (90610, 29.21)],
    ("som", "fixed rate"):
        [(157744, 37.73), (86039, 37.77), (59084, 38.08), (148191, 32.74), (85527, 29.22)],
    ("autoencoder", "q70"):
        [(58802, 38.72), (31700, 37.11), (26943, 39.85), (63240, 35.15), (85707, 30.96)],
    ("autoencoder", "fixed rate"):
        [(168095, 37.83), (77062, 35.86), (57613, 39.64), (153506, 34.8), (101638, 30.93)],
    (None, "exact"):
        [(310266, inf), (116812, inf), (140368, inf), (311096, inf), (203188, inf)],
    (None, "within 2"):
        [(135253, 45.77), (55387, 45.76), (61179, 45.44), (135241, 45.43), (127235, 45.12)],
}  # fmt: skip


@pytest.mark.parametrize(("method", "setting"), PINNED)
def test_size_and_quality_stay_as_pinned(method, setting, trained, sample, psnr):
    model, found = method and trained(method), []
    for pixels in map(sample, IMAGES):
        data = imgcomp.encode(pixels, model, **SETTINGS[setting])
        found.append((len(data), round(float(psnr(pixels, imgcomp.decode(data, model))), 2)))
    print(f"\n{(method, setting)}: {found},")
    for image, (size, decibels), pinned in zip(IMAGES, found, PINNED[method, setting], strict=True):
        assert size == pytest.approx(pinned[0], rel=0.01), image
        assert decibels == pytest.approx(pinned[1], abs=0.1), image  # worth about 1.5% of the bytes
