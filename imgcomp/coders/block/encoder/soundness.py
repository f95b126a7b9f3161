"""Whether a block model's synthesis undoes its analysis, as the choice of levels supposes."""

import math

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.transform import BASIS_BITS, Transform, read_half
from imgcomp.formats.model import Model
from imgcomp.primitives.dct import dct_basis
from imgcomp.primitives.fixed_point import padded_width

_MOST_SKEW = 0.01  # of a basis from orthonormal; rounding the largest leaves a third of this
_PROBE_LENGTHS = (-4000, -400, 400, 4000)  # of test blocks, in plane units
_MOST_PROBE_ERROR = 1.5  # times the error of leaving the block flat


def is_sound(model: Model, details: Transform | Codebook) -> bool:
    """A basis must be orthonormal. A network may drop what it cannot show, but must not make any
    cosine pattern much more wrong than that. A codebook is searched by its real errors."""
    if isinstance(details, Codebook):
        return True
    if model.kind == "basis":
        basis = model.arrays["basis"] / np.float32(1 << BASIS_BITS)
        skew = basis @ basis.T - np.eye(len(basis))
        return bool(np.linalg.norm(skew, axis=1).max() <= _MOST_SKEW)
    area = details.area
    patterns = dct_basis(math.isqrt(area))[1:]  # blocks reach a network without their mean
    probes = np.concatenate([patterns * length for length in _PROBE_LENGTHS])
    blocks = np.pad(probes, ((0, 0), (0, padded_width(area) - area))).astype(np.int16)
    latents = read_half(model, "encoder", area, details.components).apply(blocks)
    errors = details.synthesis.apply(latents)[:, :area] - probes
    shares = np.linalg.norm(errors, axis=1) / np.linalg.norm(probes, axis=1)
    return bool(shares.max() <= _MOST_PROBE_ERROR)
