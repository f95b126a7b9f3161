"""Small made-up graphics, each (H, W, C), and the containers of tests/golden/graphics."""

import hashlib

import numpy as np

_FONT = np.random.default_rng(5).choice([0, 0, 0, 60, 130, 200, 255], (40, 7, 5))


def screenshot(seed=0, height=48, width=80, font=_FONT):
    """Smoothed letters of one font, in words, on panels."""
    random, cover = np.random.default_rng(seed), np.zeros((height, width, 1), int)
    for top in range(3, height - 8, 12):
        for left in range(4, width - 6, 7):
            if random.random() < 0.75:
                cover[top : top + 7, left : left + 5, 0] = font[random.integers(len(font))]
    paper = np.full((height, width, 3), (250, 244, 230))
    paper[height // 2 :, width // 3 :] = 90, 130, 220
    paper[-2] = 10
    return ((paper * (255 - cover) + np.array([20, 30, 70]) * cover) // 255).astype(np.uint8)


def mask(seed=0, height=40, width=56, classes=6, shift=0):
    random, labels = np.random.default_rng(seed), np.zeros((height, width, 1), np.uint8)
    y, x = np.indices((height, width))
    for label in range(1, 2 * classes):
        middle, radii = random.integers((height, width)), random.integers(3, height // 3, 2)
        is_inside = np.hypot((y - middle[0]) / radii[0], (x - middle[1] - shift) / radii[1]) < 1
        labels[is_inside] = label % classes
    return labels


def scan(seed=0, height=140, width=130):
    """Enlarged letters with ragged edges."""
    letters = screenshot(seed, height // 3 + 1, width // 3 + 1)[:, :, :1].repeat(3, 0).repeat(3, 1)
    grey = letters[:height, :width].astype(int)
    grey = (grey + np.roll(grey, 1, 0) + np.roll(grey, 1, 1)) // 3
    return grey + np.random.default_rng(seed).integers(-9, 10, grey.shape) < 70


def photograph(seed=0, height=160, width=160):
    y, x = np.indices((height, width))[..., None]
    waves = 128 + 90 * np.sin(y / 19 + x / np.array([13, 17, 23]))
    return (waves + np.random.default_rng(seed).integers(-3, 4, waves.shape)).astype(np.uint8)


def screenshot_with_photograph():
    picture = np.full((176, 200, 3), 250, np.uint8)
    picture[:, :40] = screenshot(1, 176, 40)
    picture[20:150, 60:190] = photograph(0, 130, 130)
    return picture


def digest(samples):
    described = f"{samples.dtype} {samples.shape}".encode() + samples.tobytes()
    return hashlib.sha256(described).hexdigest()[:16]


def _with_alpha(colours):
    return np.dstack([colours, 255 - colours[:, :, :1] // 64 * 64])


# Samples, options for `encode`, and what the plain decoder must meet.
SPECIMENS = {
    "scan": (lambda: scan()[:, :, 0], {}, {"bilevel", "haste 1"}),
    "mask": (lambda: mask()[:, :, 0], {}, {"labels", "haste 2", "question 2"}),
    "intricate_mask": (
        lambda: np.hstack([mask(0), mask(1), mask(2)])[:, :, 0],
        {},
        {"labels", "haste 3"},
    ),
    "masks": (
        lambda: np.stack([mask(shift=page) for page in range(3)]).astype(np.int32) * -70_001,
        {"effort": 4},
        {"labels after a page"},
    ),
    "screenshot": (
        lambda: _with_alpha(screenshot(0, 24)),
        {"effort": 5},
        {"2 groups", "haste 0"},
    ),
    "frames": (
        lambda: np.stack([screenshot(seed) for seed in (0, 0, 1)]),
        {"effort": 4},
        {"colours after a page", "question 3"},
    ),
    "wide_pixels": (
        lambda: screenshot(0, 24).astype(np.uint16) * 257,
        {"effort": 4},
        {"several graphics tiles"},
    ),
    "mixed": (lambda: screenshot_with_photograph()[:, :, 1], {}, {"mixed"}),
    "webp": (screenshot, {"effort": 1}, {"WebP pages"}),
    "dictionary": (lambda: screenshot(99), {"model": True}, {"dictionary"}),
}
