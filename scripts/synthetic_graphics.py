"""Made-up scans, masks and screens, for the built-in graphics networks to learn from.

Each function takes a random generator and some photographs, and returns (pages, H, W, C) samples.
Text is Python's own documentation, set in the fonts that come with matplotlib.
"""

from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

_FONTS = sorted(
    path
    for pattern in ("DejaVuSan[s-][.M-]*", "DejaVuSerif[.-]*", "STIXGeneral*", "cm[rbst][1st]*")
    for path in (Path(matplotlib.get_data_path()) / "fonts" / "ttf").glob(pattern)
)
_WORDS = " ".join(topics[name] for name in sorted(topics)).split()


@cache
def _font(path: Path, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def _pick(random, choices):
    return choices[random.integers(len(choices))]


def _between(random, low: float, high: float) -> float:
    """Evenly on a log scale."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _phrase(random, words: int) -> str:
    start = random.integers(len(_WORDS) - words)
    return " ".join(_WORDS[start : start + words])


def _noise(random, shape, blur: float) -> np.ndarray:
    field = ndimage.gaussian_filter(random.standard_normal(shape, np.float32), blur)
    return field / field.std()


def _photograph(random, photos, size: tuple[int, int], mode: str) -> Image.Image:
    photo = Image.open(_pick(random, photos)).convert(mode)
    side = random.uniform(0.3, 1) * min(photo.size)
    left, top = random.uniform(0, min(photo.size) - side, 2)
    return photo.resize(size, Image.Resampling.BICUBIC, (left, top, left + side, top + side))


def scan(random, photos) -> np.ndarray:
    """Print, with rules and sometimes a halftone, through a scanner's blur, noise and threshold."""
    width, height = int(_between(random, 500, 1500)), int(_between(random, 500, 1800))
    page, size = Image.new("L", (width, height), 255), int(_between(random, 16, 60))
    draw, font = ImageDraw.Draw(page), _font(_pick(random, _FONTS), size)
    for top in range(size, height - size, int(size * random.uniform(1.1, 1.8))):
        heading = _font(_pick(random, _FONTS), int(size * random.uniform(0.8, 1.4)))
        text = _phrase(random, 40 if random.random() < 0.8 else 4)
        draw.text((width // 20, top), text, 0, heading if random.random() < 0.1 else font)
    for _ in range(_pick(random, (0, 0, 3, 20))):
        x, y, x2, y2 = random.integers((width, height, width, height))
        ends = _pick(random, ((0, y, width, y), (x, 0, x, height), (x, y, x2, y2)))
        draw.line(ends, 0, int(random.integers(1, 6)))
    if random.random() < 0.35:
        box = tuple(int(side * random.uniform(0.3, 0.7)) for side in page.size)
        page.paste(
            _halftone(random, _photograph(random, photos, box, "L")), (width // 4, height // 4)
        )
    if random.random() < 0.12:  # never printed, so that letters repeat exactly
        ink = np.asarray(page) < 128
    else:
        page = page.rotate(random.normal(0, 0.5), Image.Resampling.BILINEAR, fillcolor=255)
        grey = ndimage.gaussian_filter(
            np.asarray(page, np.float32), random.uniform(0.3, 0.5 + size / 50)
        )
        grey += _noise(random, grey.shape, random.uniform(0.2, 1.3)) * _between(random, 3, 26)
        grey += _noise(random, grey.shape, 3) * random.uniform(0, 10)
        ink = grey < random.uniform(115, 175)
    return ((ink ^ (random.random() < 0.5)) * np.uint8(_pick(random, (1, 255))))[None, :, :, None]


def _halftone(random, photo: Image.Image) -> Image.Image:
    if random.random() < 0.2:
        return photo.convert("1").convert("L")
    y, x = np.indices(photo.size[::-1], np.float32) * (2 * np.pi / _between(random, 2.8, 9))
    angle = _pick(random, (np.pi / 4, np.pi / 4, random.uniform(0, np.pi)))
    screen = np.cos(x * np.cos(angle) + y * np.sin(angle)) + np.cos(
        y * np.cos(angle) - x * np.sin(angle)
    )
    return Image.fromarray(np.uint8(255) * (np.asarray(photo) > 128 + 64 * screen))


def mask(random, photos) -> np.ndarray:
    """Labels as people draw them or as programs find them; sometimes a stack, or only two."""
    side = _pick(random, (32, 64, 64, 128, 256, 400, 400, 500, 500, 600))
    size = side, int(side * random.uniform(0.7, 1.1))
    classes = _pick(random, (2, 3, 6, 12, 12, 20, 200))
    make = _pick(
        random, (_drawn, _drawn, _drawn, _drawn, _segmented, _segmented, _blobs, _blobs, _levels)
    )
    labels = make(random, photos, size, classes)
    if random.random() < 0.15:
        labels = _moving(random, labels[: side // 2, : side // 2])
    kind = random.random()
    if kind < 0.15:
        palette = random.integers(256, size=(256, 3), dtype=np.uint8)
        return palette[labels].reshape(-1, *labels.shape[-2:], 3)
    if kind < 0.3:
        labels = (labels * np.uint16(_pick(random, (1, 1, 7, 300)))).astype(
            _pick(random, ("u2", "i4"))
        )
    elif classes == 2 and kind < 0.7:
        labels = labels * np.uint8(255)
    return labels.reshape(-1, *labels.shape[-2:], 1)


def _drawn(random, photos, size, classes: int) -> np.ndarray:
    """Polygons, brush strokes and flood fills on a finer grid, perhaps with unlabelled seams."""
    zoom = _pick(random, (1, 1, 2, 2, 2, random.uniform(1, 3)))
    width, height = (int(side * zoom) for side in size)
    canvas = Image.new("L", (width, height), _pick(random, (0, int(random.integers(classes)))))
    draw, crowd = ImageDraw.Draw(canvas), _between(random, 0.01, 0.2)
    if random.random() < 0.3:
        canvas.paste(Image.fromarray(_segmented(random, photos, canvas.size, classes)))
    radii = [_between(random, 3 * zoom, width / 2) for _ in range(1 + int(crowd * size[0]))]
    for radius in sorted(radii, reverse=True):
        label, centre = int(random.integers(classes)), random.uniform(0, (width, height))
        corners = int(_between(random, 4, 12 + radius))
        angles = np.sort(random.uniform(0, 2 * np.pi, corners))
        wobble = ndimage.gaussian_filter1d(
            random.normal(0, 0.5, corners), random.uniform(0.3, 3), mode="wrap"
        )
        outline = np.stack([np.cos(angles), np.sin(angles)], 1) * (radius * np.exp(wobble))[:, None]
        points = centre + outline * np.exp(random.normal(0, 0.5, 2))
        kind = random.random()
        if kind < 0.15:  # a pole, or a line towards the horizon
            end = centre + 3 * radius * np.array(
                _pick(random, ((0.05, 1), (1, 0.2)))
            ) * random.normal(size=2)
            draw.line([*centre, *end], label, int(_between(random, 1, 8) * zoom))
        elif kind < 0.25:
            box = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * random.uniform(0.1, 0.7, 2)
            box += random.normal(0, _pick(random, (0, 0.02, 0.05)), (4, 2))
            draw.polygon((centre + radius * box).ravel().tolist(), label)
        elif kind < 0.45:  # a trembling hand
            path = np.cumsum(
                ndimage.gaussian_filter1d(random.normal(0, radius / 8, (60, 2)), 2, axis=0), 0
            )
            brush = int(_between(random, 2, 4 + radius / 2))
            draw.line((centre + path).ravel().tolist(), label, brush, "curve")
        else:
            draw.polygon(points.ravel().tolist(), label)
    labels = np.array(canvas)
    if random.random() < 0.4:  # edges that follow a noisy picture
        blur, reach = _between(random, 1, 4), _between(random, 0.2, 1.2)
        shifts = [reach * _noise(random, labels.shape, blur) for _ in range(2)]
        labels = ndimage.map_coordinates(
            labels, np.indices(labels.shape) + shifts, order=0, mode="nearest"
        )
    if classes > 2 and random.random() < 0.4:
        seam = int(random.integers(2, 6))
        is_seam = ndimage.maximum_filter(labels, seam) != ndimage.minimum_filter(labels, seam)
        labels[is_seam & (_noise(random, labels.shape, 5) > random.uniform(-2, 1))] = classes - 1
    return np.asarray(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))


def _segmented(random, photos, size, classes: int) -> np.ndarray:
    """The nearest of a few colours, in a blurred photograph."""
    blur = _between(random, 1.2, 10)
    photo = np.asarray(_photograph(random, photos, size, "RGB"), np.float32)
    photo = ndimage.gaussian_filter(photo, (blur, blur, 0))
    centres = random.choice(photo.reshape(-1, 3), min(classes, int(random.integers(2, 8))))
    return np.argmax(photo @ centres.T - (centres**2).sum(1) / 2, 2).astype(np.uint8)


def _blobs(random, photos, size, classes: int) -> np.ndarray:
    """Cells on a background, numbered in reading order."""
    field = _noise(random, size[::-1], _between(random, 2, 4 + size[0] / 12))
    cells = ndimage.label(field > random.uniform(0.3, 1.8))[0]
    return np.where(cells, (cells - 1) % (classes - 1) + 1, 0).astype(np.uint8)


def _levels(random, photos, size, classes: int) -> np.ndarray:
    """A photograph in a few levels, as contours, with noise or dithered."""
    size = min(size[0], 160), min(size[1], 160)
    photo = np.asarray(_photograph(random, photos, size, "L"), np.float32)
    levels = ndimage.gaussian_filter(photo, _between(random, 0.5, 8)) * (min(classes, 20) / 256)
    if random.random() < 0.25:
        levels += np.array([[0, 2], [3, 1]])[np.ix_(*(np.arange(n) % 2 for n in levels.shape))] / 4
    else:
        levels += _noise(random, levels.shape, _between(random, 0.1, 1)) * _between(
            random, 0.003, 0.5
        )
    return np.clip(levels, 0, classes - 1).astype(np.uint8)


def _moving(random, labels: np.ndarray) -> np.ndarray:
    drift = np.array([_noise(random, labels.shape, 8) for _ in range(2)]) * _between(
        random, 0.05, 2
    )
    places = np.indices(labels.shape)
    pages = range(random.integers(2, 9))
    return np.stack(
        [
            ndimage.map_coordinates(labels, places + page * drift, order=0, mode="nearest")
            for page in pages
        ]
    )


def screen(random, photos) -> np.ndarray:
    """Panels, text and small pictures, in any of the forms that such pictures are saved in."""
    width, height = int(_between(random, 48, 900)), int(_between(random, 48, 700))

    def colour() -> tuple[int, ...]:
        tint = random.normal(0, _pick(random, (0, 5, 70)), 3)
        return tuple(
            np.clip(_pick(random, (20, 128, 240, 255)) + tint, 0, 255).astype(int).tolist()
        )

    canvas, inks = Image.new("RGB", (width, height), colour()), [colour() for _ in range(4)]
    draw, is_striped = ImageDraw.Draw(canvas), random.random() < 0.3
    draw.fontmode = "1" if random.random() < 0.15 else "L"
    icons = [
        _photograph(random, photos, (int(_between(random, 12, 48)),) * 2, "RGB") for _ in range(3)
    ]
    fonts = [(_pick(random, _FONTS), int(_between(random, 10, 28))) for _ in range(2)]
    for _ in range(1 + width * height // 40000):
        left, top = (int(random.integers(side // 4 * 3)) for side in canvas.size)
        box = left, top, left + int(_between(random, 20, 500)), top + int(_between(random, 20, 400))
        draw.rounded_rectangle(box, _pick(random, (0, 6)), colour(), _pick(random, inks))
        if random.random() < 0.1:
            draw.point(
                [(x, y) for y in range(top, box[3]) for x in range(left + y % 2, box[2], 2)],
                inks[0],
            )
        path, size = _pick(random, fonts)
        for y in range(top + 4, box[3] - size, int(size * 1.4)):
            text, ink = _phrase(random, 1 + (box[2] - left) // (5 * size)), _pick(random, inks)
            if is_striped:
                _striped_text(canvas, (left + 4, y), text, ink, _font(path, size))
            else:
                draw.text((left + 4, y), text, ink, _font(path, size))
        if random.random() < 0.4:
            canvas.paste(_pick(random, icons), box[2:])
    return saved_form(random, canvas)


def icon(random, photos) -> np.ndarray:
    """A few smoothed shapes, flat or shaded, or one letter."""
    side, zoom = _pick(random, (16, 24, 28, 32, 48, 64, 64, 96, 128)), _pick(random, (1, 4, 8))
    canvas = Image.new("RGB", (side * zoom,) * 2, _pick(random, ("black", "white")))
    for _ in range(random.integers(1, 6)):
        cover = Image.new("L", canvas.size)
        draw, (left, top) = ImageDraw.Draw(cover), random.uniform(0, 0.5 * side * zoom, 2)
        box = left, top, *((left, top) + random.uniform(0.1, 0.5, 2) * side * zoom)
        if random.random() < 0.3:
            font = _font(_pick(random, _FONTS), side * zoom * 3 // 4)
            draw.text((left / 2, 0), _phrase(random, 1)[0], 255, font)
        else:
            _pick(random, (draw.ellipse, draw.rectangle))(box, 255)
        shades = random.integers(256, size=(_pick(random, (1, 1, 2)), 1, 3), dtype=np.uint8)
        canvas.paste(Image.fromarray(shades).resize(canvas.size), mask=cover)
    return saved_form(random, canvas.reduce(zoom))


def _striped_text(canvas: Image.Image, place, text: str, ink, font) -> None:
    """Smoothed for each of a display's red, green and blue stripes."""
    cover = Image.new("L", (int(font.getlength(text)) + 4, int(font.size * 1.4)))
    ImageDraw.Draw(cover).text((1, 0), text, 255, font)
    stripes = cover.resize((3 * cover.width, cover.height), Image.Resampling.BILINEAR)
    shares = np.asarray(stripes).reshape(cover.height, -1, 3) / 255
    under = np.asarray(canvas.crop((*place, place[0] + cover.width, place[1] + cover.height)))
    canvas.paste(
        Image.fromarray(np.rint(under * (1 - shares) + shares * ink).astype(np.uint8)), place
    )


def saved_form(random, picture: Image.Image) -> np.ndarray:
    """An RGB picture as it is, grey, with a palette or with alpha; or as a few frames."""
    kind = random.random()
    if kind < 0.12:
        picture = picture.convert("L")
    elif kind < 0.24:
        picture = picture.quantize(_pick(random, (16, 256)), dither=Image.Dither.NONE)
    samples = np.atleast_3d(np.asarray(picture))
    if kind > 0.7:
        alpha = np.full_like(samples[:, :, :1], 255)
        if kind > 0.85:  # cut out, or with what is light made clear
            alpha = np.clip(
                4 * np.abs(samples.astype(int) - samples[0, 0]).max(2, keepdims=True), 0, 255
            )
            samples = samples * (alpha > 0)
        samples = np.concatenate([samples, alpha], 2).astype(np.uint8)
    if random.random() < 0.08:
        frames = np.stack([samples[:300, :400]] * 3)
        for frame in frames[1:]:
            top = random.integers(len(frame))
            frame[top : top + 60] = np.roll(frame, random.integers(-20, 20, 2), (0, 1))[
                top : top + 60
            ]
        return frames
    return samples[None]
