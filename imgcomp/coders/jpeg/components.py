"""What the JPEG bitstream and the coder of its coefficients hand to each other."""

from typing import NamedTuple

import numpy as np


class Component(NamedTuple):
    """One channel of a JPEG frame, padded to whole MCUs.

    `coefficients`: int16 (block rows, block columns, 64), in zigzag order, with absolute DC.
    `quantisation`: uint16 (64,), in zigzag order, each at least 1.
    `sampling`: the vertical and horizontal factors, from 1 to 4.
    """

    coefficients: np.ndarray
    quantisation: np.ndarray
    sampling: tuple[int, int]
