"""The textbook form of the block methods: the same whole number of bits for every block.

A block is a row of fields. With a basis they are its coefficients, the mean being left in. With a
network they are its mean and latents, and with a codebook its mean and codeword indices.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.compander import bits_by_log_variance, fit_quantiser, read_quantiser
from imgcomp.coders.block.transform import Transform
from imgcomp.coders.protocol import Coded, Encoder
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import BitReader, BitWriter, ByteReader
from imgcomp.primitives.blocks import block_grid, cut_blocks, paste_blocks
from imgcomp.primitives.colour import ColourMap, new_planes
from imgcomp.primitives.fixed_point import padded_width
from imgcomp.primitives.picture import Picture
from imgcomp.primitives.steps import STEP_FRACTION_BITS, step_size
from imgcomp.threads import map_threads

_DISTORTION = 1 / 40  # D, in squared steps: about the PSNR of the entropy-coded form
_STAGE_COUNT_BITS = 7


class Fields(NamedTuple):
    scalars: np.ndarray  # (fields, blocks) int16
    indices: np.ndarray  # (stages, blocks) int16
    stage_errors: np.ndarray  # (stages + 1,) summed over the blocks, in squared plane units


def fixed_rate_encoder(
    details: Transform | Codebook, size: int, picture: Picture, stripes: list[slice], threads: int
) -> Encoder:
    def analyse_stripe(rows: slice) -> list[Fields]:
        return [_analyse(details, size, plane) for plane in picture.planes(rows, size)]

    planes = [
        Fields(
            np.hstack([part.scalars for part in parts]),
            np.hstack([part.indices for part in parts]),
            np.sum([part.stage_errors for part in parts], axis=0),
        )
        for parts in zip(*map_threads(analyse_stripe, stripes, threads), strict=True)
    ]
    units = _scalar_units(details, size)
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
                width = _index_bits(details)
                # At distortion D, one more bit in a block removes 2·ln 2·D of its squared error.
                price = 2 * np.log(2) * distortion * width * plane.indices.shape[1]
                count = np.argmin(plane.stage_errors + price * np.arange(len(plane.stage_errors)))
                header.put(int(count), _STAGE_COUNT_BITS)
                pieces += [_pack(row, width) for row in plane.indices[:count]]
        return Coded(b"".join(pieces))

    return encode


def decode_fixed_rate(
    details: Transform | Codebook,
    size: int,
    header: BitReader,
    colour: ColourMap,
    out: np.ndarray,
    stripes: list[slice],
    threads: int,
) -> None:
    height, width, channels = out.shape
    columns = -(-width // size)
    blocks = -(-height // size) * columns
    is_codebook = isinstance(details, Codebook)
    plans = [
        (
            [read_quantiser(header) for _ in _scalar_units(details, size)],
            header.get(_STAGE_COUNT_BITS) if is_codebook else 0,
        )
        for _ in range(channels)
    ]
    planes = []
    for quantisers, stages in plans:
        scalars = np.empty((len(quantisers), blocks), np.int16)
        for row, quantiser in zip(scalars, quantisers, strict=True):
            row[:] = quantiser.values()[_unpack(header.source, blocks, quantiser.bits)]
        indices = np.empty((stages, blocks), np.int16)
        if isinstance(details, Codebook):
            for row in indices:
                row[:] = _unpack(header.source, blocks, _index_bits(details))
            if stages > len(details.stages.codewords) or indices.max(initial=0) >= details.size:
                raise DamagedFileError("the file is damaged: it names a missing codeword")
        planes.append((scalars, indices))

    def decode_stripe(rows: slice) -> None:
        result = new_planes(channels, rows.stop - rows.start, width, size)
        first = rows.start // size * columns
        span = slice(first, first + block_grid(result, size)[0] * columns)
        for plane, (scalars, indices) in zip(result, planes, strict=True):
            paste_blocks(*_synthesise(details, scalars[:, span], indices[:, span]), size, plane)
        colour.to_pixels(result, out[rows])

    map_threads(decode_stripe, stripes, threads)


def _scalar_units(details: Transform | Codebook, size: int) -> np.ndarray:
    """For each scalar field, the length in plane units by which a change of 1 moves a block."""
    if isinstance(details, Codebook):
        return np.array([size])
    coefficients = [1 << details.scale_bits] * details.components
    return np.array(coefficients if details.whole_block else [size, *coefficients])


def _analyse(details: Transform | Codebook, size: int, plane: np.ndarray) -> Fields:
    whole_block = details.whole_block if isinstance(details, Transform) else None
    blocks, means = cut_blocks(plane, size, remove_means=not whole_block)
    mean_field = means.astype(np.int16)[None]
    if isinstance(details, Codebook):
        indices, errors = details.search(blocks, 0.0)
        stage_errors = errors.sum(axis=0, dtype=np.float64) * 4**details.stages.scale_bits
        return Fields(mean_field, indices.T, stage_errors)
    coefficients = details.coefficients(blocks, bool(whole_block))[:, : details.components].T
    scalars = coefficients if whole_block else np.vstack([mean_field, coefficients])
    return Fields(scalars, np.empty((0, len(blocks)), np.int16), np.zeros(1))


def _synthesise(
    details: Transform | Codebook, scalars: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks and the means to add to them."""
    means = scalars[0].astype(np.int32)
    if isinstance(details, Codebook):
        counts = np.full(len(means), len(indices), np.int32)
        return details.rebuild(np.ascontiguousarray(indices.T), counts), means
    coefficients = np.zeros((len(means), padded_width(details.components)), np.int16)
    coefficients[:, : details.components] = scalars[-details.components :].T
    if details.whole_block:
        return details.whole_block[1].apply(coefficients), np.zeros_like(means)
    return details.synthesis.apply(coefficients), means


def _index_bits(codebook: Codebook) -> int:
    return (codebook.size - 1).bit_length()


def _pack(codes: np.ndarray, bits: int) -> bytes:
    pairs = codes.astype("<u2").view(np.uint8).reshape(-1, 2)
    rows = np.unpackbits(pairs, axis=1, count=bits, bitorder="little")
    return np.packbits(rows, bitorder="little").tobytes()


def _unpack(source: ByteReader, count: int, bits: int) -> np.ndarray:
    data = np.frombuffer(source.take((count * bits + 7) // 8), np.uint8)
    rows = np.unpackbits(data, count=count * bits, bitorder="little").reshape(count, bits)
    return rows @ (1 << np.arange(bits, dtype=np.uint16))
