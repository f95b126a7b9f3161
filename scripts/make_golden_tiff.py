"""Make the files of tests/golden/tiff/ that are missing, with PYTHONPATH=tests.

Each is named after a hash of its source's samples, tags and structure, as tifffile reads them.
"""

import golden
from tiff_files import SPECIMENS, content_hash

import imgcomp

FROZEN = golden.Folder("tiff")

if __name__ == "__main__":
    for name, make in FROZEN.missing(SPECIMENS):
        FROZEN.add(name, imgcomp.encode_file(source := make()), content_hash(source))
