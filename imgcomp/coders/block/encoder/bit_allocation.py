"""The fixed-rate form's encoder: bits for each field by its variance, and quantisers to fit."""

from functools import cache
from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.encoder.codeword_search import CodewordSearch
from imgcomp.coders.block.encoder.projection import Projection
from imgcomp.coders.block.fixed_rate import STAGE_COUNT_BITS, index_bits, scalar_units
from imgcomp.coders.block.quantiser import BENDS, Quantiser, companded_values
from imgcomp.coders.protocol import Coded, Encoder
from imgcomp.formats.fields import BitWriter
from imgcomp.primitives.blocks import cut_blocks
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import STEP_FRACTION_BITS, step_size
from imgcomp.threads import map_threads

_DISTORTION = 1 / 40  # D, in squared steps: about the PSNR of the entropy-coded form
_MOST_BITS = 12
_SAMPLE = 1 << 14  # coefficients, to which a quantiser is fitted


class Fields(NamedTuple):
    scalars: np.ndarray  # (fields, blocks) int16
    indices: np.ndarray  # (stages, blocks) int16
    stage_errors: np.ndarray  # (stages + 1,) summed over the blocks, in squared plane units


def fixed_rate_encoder(
    analyser: Projection | CodewordSearch,
    size: int,
    picture: Picture,
    stripes: list[slice],
    threads: int,
) -> Encoder:
    def analyse_stripe(rows: slice) -> list[Fields]:
        return [_analyse(analyser, size, plane) for plane in picture.planes(rows, size)]

    planes = [
        Fields(
            np.hstack([part.scalars for part in parts]),
            np.hstack([part.indices for part in parts]),
            np.sum([part.stage_errors for part in parts], axis=0),
        )
        for parts in zip(*map_threads(analyse_stripe, stripes, threads), strict=True)
    ]
    details = analyser.details
    units = scalar_units(details, size)
    # About zero rather than the mean, since a field that gets no bits decodes as zero.
    variances = [
        np.array([np.square(row, dtype=np.float64).mean() for row in plane.scalars]) * units**2
        for plane in planes
    ]

    @cache
    def coded_scalar(plane: int, field: int, bits: int) -> tuple:
        values = planes[plane].scalars[field]
        quantiser = fit_quantiser(values, bits)
        return quantiser, _pack(quantiser.quantise(values), bits) if bits else b""

    def encode(code: int, header: BitWriter) -> Coded:
        distortion = _DISTORTION * (step_size(code) / (1 << STEP_FRACTION_BITS)) ** 2
        pieces = []
        for index, plane in enumerate(planes):
            for field, bits in enumerate(bits_by_log_variance(variances[index], distortion)):
                quantiser, data = coded_scalar(index, field, int(bits))
                quantiser.write(header)
                pieces.append(data)
            if isinstance(details, Codebook):
                width = index_bits(details)
                # At distortion D, one more bit in a block removes 2·ln 2·D of its squared error.
                price = 2 * np.log(2) * distortion * width * plane.indices.shape[1]
                count = np.argmin(plane.stage_errors + price * np.arange(len(plane.stage_errors)))
                header.put(int(count), STAGE_COUNT_BITS)
                pieces += [_pack(row, width) for row in plane.indices[:count]]
        return Coded(b"".join(pieces))

    return encode


def bits_by_log_variance(variances: np.ndarray, distortion: float) -> np.ndarray:
    """bᵢ = max(0, ½·log₂(σᵢ² / D)), in whole bits."""
    ideal = 0.5 * np.log2(np.maximum(variances, 1e-9) / distortion)
    return np.rint(ideal).clip(0, _MOST_BITS).astype(int)


def fit_quantiser(coefficients: np.ndarray, bits: int) -> Quantiser:
    """Try a grid of spans and bends about the likely centres, for the least squared error."""
    if bits == 0:
        return Quantiser(0, 0)
    low, high = int(coefficients.min()), int(coefficients.max())
    sample = np.sort(coefficients[:: len(coefficients) // _SAMPLE + 1]).astype(np.float64)
    centres = np.rint([sample.mean(), np.median(sample), (low + high) / 2]).astype(np.int64)
    reach = np.maximum(high - centres, centres - low)
    shares = np.geomspace(min(0.05 * 2**bits / 4, 0.7), 1.3, 20)
    centre = centres[:, None, None, None]
    span = np.rint(reach[:, None] * shares).clip(0, 65535).astype(np.int64)[:, :, None, None]
    bend = np.arange(BENDS)[:, None]
    # The best shape hardly changes beyond 7 bits, and the search would grow with the values.
    values = companded_values(min(bits, 7), centre, span, bend)
    cuts = np.searchsorted(sample, (values[..., 1:] + values[..., :-1]) / 2)
    cuts = np.pad(cuts, [(0, 0)] * 3 + [(1, 1)], constant_values=(0, len(sample)))
    sums = np.diff(np.concatenate([[0], np.cumsum(sample)])[cuts])
    errors = (values * (values * np.diff(cuts) - 2 * sums)).sum(axis=-1)
    which, share, best_bend = np.unravel_index(errors.argmin(), errors.shape)
    best_span = int(span[which, share, 0, 0])
    if bits > 7:  # a sample can miss the extremes, whose error would now outweigh the rest
        best_span = int(reach[which])
    return Quantiser(bits, int(centres[which]), best_span, int(best_bend))


def _analyse(analyser: Projection | CodewordSearch, size: int, plane: np.ndarray) -> Fields:
    is_whole = isinstance(analyser, Projection) and analyser.details.whole_block is not None
    blocks, means = cut_blocks(plane, size, remove_means=not is_whole)
    mean_field = means.astype(np.int16)[None]
    if isinstance(analyser, CodewordSearch):
        indices, errors = analyser.search(blocks, 0.0)
        stage_errors = errors.sum(axis=0, dtype=np.float64) * 4**analyser.details.stages.scale_bits
        return Fields(mean_field, indices.T, stage_errors)
    coefficients = analyser.coefficients(blocks, is_whole)[:, : analyser.details.components].T
    scalars = coefficients if is_whole else np.vstack([mean_field, coefficients])
    return Fields(scalars, np.empty((0, len(blocks)), np.int16), np.zeros(1))


def _pack(codes: np.ndarray, bits: int) -> bytes:
    pairs = codes.astype("<u2").view(np.uint8).reshape(-1, 2)
    rows = np.unpackbits(pairs, axis=1, count=bits, bitorder="little")
    return np.packbits(rows, bitorder="little").tobytes()
