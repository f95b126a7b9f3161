"""Make the files of tests/golden/graphics/ that are missing, with PYTHONPATH=tests.

Each container is named after a hash of its samples.
"""

import golden
from graphic_pictures import SPECIMENS, digest, screenshot

import imgcomp
from imgcomp.coders.graphics.weights import ENTRIES, VALUES
from imgcomp.training.graphics import learn_dictionary

FROZEN = golden.Folder("graphics")

if __name__ == "__main__":
    if not (path := FROZEN.path / "dictionary.imgm").exists():
        arrays = learn_dictionary((screenshot(seed, 60, 120) for seed in range(8)), 0, 1)
        imgcomp.Model("graphics", "exact", {n: arrays[n] for n in (ENTRIES, VALUES)}).save(path)
    for name, (make, options, _) in FROZEN.missing(SPECIMENS):
        options = options | {"model": imgcomp.load_model(path) if "model" in options else None}
        FROZEN.add(name, imgcomp.encode(samples := make(), **options), digest(samples))
