"""Make the files of tests/golden/tiff/ that are missing, with PYTHONPATH=tests.

Each is named after a hash of its source's samples, tags and structure, as tifffile reads them.
"""

from pathlib import Path

from tiff_files import SPECIMENS, content_hash

import imgcomp

FOLDER = Path(__file__).parents[1] / "tests/golden/tiff"

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, make in SPECIMENS.items():
        if not any(FOLDER.glob(f"{name}-*")):
            source = make()
            (FOLDER / f"{name}-{content_hash(source)}.imgc").write_bytes(
                imgcomp.encode_file(source)
            )
