"""Make the files of tests/golden/lossy/ that are missing, with PYTHONPATH=tests.

Each is named after the start of the SHA-256 of the `.npy` file that decoding must give.
"""

import io
from pathlib import Path

import golden
import numpy as np
from PIL import Image

import imgcomp
from imgcomp.formats.builtin import builtin_model
from imgcomp.training.mixture.trainable import TrainableMixture, with_classes
from imgcomp.training.mixture.weight_scales import to_floats

ROOT = Path(__file__).parents[1]
FROZEN = golden.Folder("lossy")
PHOTO = np.asarray(Image.open(ROOT / "sample_images/astronaut.png"))[330:429, 130:231]


def once_a_jpeg(pixels: np.ndarray, subsampling: int = 0) -> np.ndarray:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=25, subsampling=subsampling)
    return np.asarray(Image.open(file))


def trained() -> imgcomp.Model:
    """Some of its arrays have the shapes of its base's, and some do not."""
    if not (path := FROZEN.path / "differences.imgm").exists():
        parts = with_classes(to_floats((base := builtin_model()).arrays), np.arange(3) * 40, 2)
        parts["lead"]["updates"] = parts["lead"]["updates"] * 0.9
        TrainableMixture(parts, base=base).model().save(path)
    return imgcomp.load_model(path)


def cube(dtype: str, gain: int, offset: int) -> np.ndarray:
    """Six bands that are mixes of three, around a flat one."""
    mixes = PHOTO[:27, :42] @ np.array([[4, 3, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1], [0, 0, 0, 1, 2, 3]])
    return np.insert(mixes * gain // 4 + offset, 2, 7, axis=2).astype(dtype)


def faulty_cube() -> np.ndarray:
    """With holes, a hot pixel, and a stripe in one band."""
    samples = cube("int16", 40, -3000)
    samples[:5, :9], samples[20, 20, 4] = -9999, 32767
    samples[9, 30:38, 1] += 900
    return samples


CASES = {
    "small": (PHOTO[:35, :50], {"quality": 60, "effort": 1}),
    "medium": (PHOTO[:35, :50], {"quality": 60}),
    "large": (PHOTO[:27, :42], {"quality": 60, "effort": 5}),
    "differences": (PHOTO[:27, :42], {"quality": 60}),
    "jpeg_grey": (once_a_jpeg(PHOTO[..., 1]), {"quality": 70}),
    "jpeg_444": (once_a_jpeg(PHOTO), {"quality": 60}),
    "jpeg_422": (once_a_jpeg(PHOTO, 1), {"quality": 60}),
    "jpeg_420": (once_a_jpeg(PHOTO, 2), {"quality": 60}),
    "bands_uint8": (cube("uint8", 1, 0)[:, :, [0, 1, 3, 4, 5]], {"quality": 60}),
    "bands_uint16": (cube("uint16", 250, 0), {"quality": 60}),
    "bands_int16": (faulty_cube(), {"quality": 50, "nodata": -9999}),
}

if __name__ == "__main__":
    for name, (pixels, options) in FROZEN.missing(CASES):
        model = trained() if name == "differences" else None
        data = imgcomp.encode(pixels, model, axes="YXC"[: pixels.ndim], **options)
        FROZEN.add(name, data, golden.array_hash(data, model))
