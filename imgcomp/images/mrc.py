"""MRC and CCP4 maps, stacks and tomograms. mrcfile reads the header."""

from typing import BinaryIO

import numpy as np

from imgcomp.formats.blobs import blob_behind
from imgcomp.images.scientific import check_whole, parsing, placed_image, places_of, raw_array
from imgcomp.images.source import SourceImage, UncodedFileError

_HEADER_BYTES = 1024


def read(file: BinaryIO) -> SourceImage:
    data, block = blob_behind(file), file.read(_HEADER_BYTES)
    with parsing("mrc", "mrcfile") as mrcfile:
        forms = map(mrcfile.dtypes.HEADER_DTYPE.newbyteorder, "<>")
        little, big = (np.frombuffer(block, form).view(np.recarray)[0] for form in forms)
        # The stamp is often wrong or missing, but a small number swapped is a huge one.
        numbers = [
            sum(abs(int(one[name])) for name in ("nx", "ny", "mode")) for one in (little, big)
        ]
        header, order = (little, "<") if numbers[0] <= numbers[1] else (big, ">")
        try:
            dtype = mrcfile.utils.dtype_from_mode(int(header.mode)).newbyteorder(order)
        except ValueError as error:
            raise UncodedFileError(f"its samples are of the rare mode {header.mode}") from error
        shape = header.nz, header.ny, header.nx
        array = raw_array(_HEADER_BYTES + int(header.nsymbt), shape, 1, dtype)
    check_whole(array, len(data))
    return placed_image("mrc", data, places_of(array), array.dtype)
