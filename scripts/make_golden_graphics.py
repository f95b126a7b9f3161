"""Make the files of tests/golden/graphics/ that are missing, with PYTHONPATH=tests.

Each container is named after a hash of its samples.
"""

from pathlib import Path

from graphic_pictures import SPECIMENS, digest, screenshot

import imgcomp
from imgcomp.coders.graphics.weights import ENTRIES, VALUES
from imgcomp.training.graphics import learn_dictionary

FOLDER = Path(__file__).parents[1] / "tests/golden/graphics"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if not (path := FOLDER / "dictionary.imgm").exists():
        arrays = learn_dictionary((screenshot(seed, 60, 120) for seed in range(8)), 0, 1)
        imgcomp.Model("graphics", "exact", {n: arrays[n] for n in (ENTRIES, VALUES)}).save(path)
    for name, (make, options, _) in SPECIMENS.items():
        if not any(FOLDER.glob(f"{name}-*")):
            options = options | {"model": imgcomp.load_model(path) if "model" in options else None}
            samples = make()
            (FOLDER / f"{name}-{digest(samples)}.imgc").write_bytes(
                imgcomp.encode(samples, **options)
            )
