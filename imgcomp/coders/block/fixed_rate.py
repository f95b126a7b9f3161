"""The textbook form of the block methods: the same whole number of bits for every block.

A block is a row of fields. With a basis they are its coefficients, the mean being left in. With a
network they are its mean and latents, and with a codebook its mean and codeword indices.
"""

import numpy as np

from imgcomp.coders.block.codebook import Codebook
from imgcomp.coders.block.quantiser import read_quantiser
from imgcomp.coders.block.transform import Transform
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import BitReader, ByteReader
from imgcomp.primitives.blocks import block_grid, paste_blocks
from imgcomp.primitives.colour import ColourMap, new_planes
from imgcomp.primitives.fixed_point import padded_width
from imgcomp.threads import map_threads

STAGE_COUNT_BITS = 7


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
            [read_quantiser(header) for _ in scalar_units(details, size)],
            header.get(STAGE_COUNT_BITS) if is_codebook else 0,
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
                row[:] = _unpack(header.source, blocks, index_bits(details))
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


def scalar_units(details: Transform | Codebook, size: int) -> np.ndarray:
    """For each scalar field, the length in plane units by which a change of 1 moves a block."""
    if isinstance(details, Codebook):
        return np.array([size])
    coefficients = [1 << details.scale_bits] * details.components
    return np.array(coefficients if details.whole_block else [size, *coefficients])


def _synthesise(
    details: Transform | Codebook, scalars: np.ndarray, indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The blocks and the means to add to them."""
    means = scalars[0].astype(np.int32)
    if isinstance(details, Codebook):
        counts = np.full(len(means), len(indices), np.int32)
        return details.reconstruct(np.ascontiguousarray(indices.T), counts), means
    coefficients = np.zeros((len(means), padded_width(details.components)), np.int16)
    coefficients[:, : details.components] = scalars[-details.components :].T
    if details.whole_block:
        return details.whole_block.apply(coefficients), np.zeros_like(means)
    return details.synthesis.apply(coefficients), means


def index_bits(codebook: Codebook) -> int:
    return (codebook.size - 1).bit_length()


def _unpack(source: ByteReader, count: int, bits: int) -> np.ndarray:
    data = np.frombuffer(source.take((count * bits + 7) // 8), np.uint8)
    rows = np.unpackbits(data, count=count * bits, bitorder="little").reshape(count, bits)
    return rows @ (1 << np.arange(bits, dtype=np.uint16))
