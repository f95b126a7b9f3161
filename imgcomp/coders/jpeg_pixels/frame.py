"""A JPEG frame that stands for a group's pixels: its bytes, and the pixels that it makes."""

from typing import NamedTuple, Self

import numpy as np

from imgcomp.coders.jpeg.coefficients import decode_coefficients, encode_coefficients
from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.zigzag import COEFFICIENTS, MATRIX_BITS, PIXEL_MATRIX, SIDE, ZIGZAG
from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.primitives.colour import MATRIX_BITS as COLOUR_BITS
from imgcomp.primitives.colour import ColourMap, new_planes
from imgcomp.primitives.dct import dct_basis
from imgcomp.primitives.fixed_point import DenseLayer, apply_layer

BASIS = dct_basis(SIDE)[ZIGZAG].astype(np.float32)
# Chroma's samples to a side of a pixel, down and across, by their number in a stream.
SUBSAMPLINGS = (1, 1), (1, 2), (2, 2)
MIDDLE = 128  # planes are samples less this
_FROM_YCC = np.array([[65536] * 3, [0, -22554, 116130], [91881, -46802, 0]], np.int32)  # Q16
TO_YCC = np.linalg.inv(_FROM_YCC / 65536).astype(np.float32)
_INVERSE = DenseLayer(PIXEL_MATRIX, MATRIX_BITS)


class Frame(NamedTuple):
    """Grey, or luma and two planes of chroma, which share their steps."""

    components: list[Component]
    size: tuple[int, int]

    @classmethod
    def empty(cls, size: tuple[int, int], steps: np.ndarray, subsampling: tuple[int, int]) -> Self:
        """`steps` is (1 or 2, COEFFICIENTS) uint16: luma's, and chroma's if there is any."""
        units = -(-size[0] // (SIDE * subsampling[0])), -(-size[1] // (SIDE * subsampling[1]))

        def component(own: np.ndarray, sampling: tuple[int, int]) -> Component:
            shape = units[0] * sampling[0], units[1] * sampling[1], COEFFICIENTS
            return Component(np.zeros(shape, np.int16), own, sampling)

        chroma = [component(own, (1, 1)) for own in steps[1:].repeat(2, axis=0)]
        return cls([component(steps[0], subsampling), *chroma], size)

    @classmethod
    def read(cls, data: Buffer, shape: tuple[int, ...], threads: int) -> Self:
        reader, is_colour = ByteReader(data), shape[2] == 3
        number = reader.byte()
        steps = np.frombuffer(reader.take(COEFFICIENTS << is_colour), np.uint8).astype(np.uint16)
        if number >= (len(SUBSAMPLINGS) if is_colour else 1) or not steps.all():
            raise DamagedFileError("the file is damaged: its JPEG frame is invalid")
        frame = cls.empty(
            (shape[0], shape[1]), steps.reshape(-1, COEFFICIENTS), SUBSAMPLINGS[number]
        )
        decode_coefficients(reader.rest(), frame.components, None, threads)
        return frame

    def to_bytes(self, effort: int, threads: int) -> bytes:
        steps = [own.quantisation.astype(np.uint8).tobytes() for own in self.components[:2]]
        coded = encode_coefficients(self.components, None, effort, threads)
        return b"".join([bytes([SUBSAMPLINGS.index(self.components[0].sampling)]), *steps, coded])

    def to_pixels(self, out: np.ndarray) -> None:
        """Fill (H, W, C) integers as a JPEG decoder would, clipping only to their type."""
        (height, width), (down, across) = self.size, self.components[0].sampling
        planes = new_planes(len(self.components), height, width, SIDE)
        for number, component in enumerate(self.components):
            plane = samples_of(component).clip(-MIDDLE, MIDDLE - 1)
            if number and across > 1:
                plane = _upsampled(plane[: -(-height // down), : -(-width // across)], down > 1)
            planes[number, :height, :width] = plane[:height, :width]
        count = len(planes)
        matrix = np.ascontiguousarray(_FROM_YCC[:count, :count])
        ColourMap(np.full(count, MIDDLE, np.int32), matrix, 16 - COLOUR_BITS).to_pixels(planes, out)


def samples_of(component: Component) -> np.ndarray:
    """Its int16 plane of whole blocks, not clipped."""
    rows, columns, _ = component.coefficients.shape
    values = component.coefficients * component.quantisation.astype(np.int16)
    blocks = apply_layer(_INVERSE, values.reshape(-1, COEFFICIENTS))
    return blocks.reshape(rows, columns, SIDE, SIDE).swapaxes(1, 2).reshape(rows * SIDE, -1)


def _upsampled(plane: np.ndarray, is_halved_down: bool) -> np.ndarray:
    """With the triangle filter and the rounding of libjpeg, which nearly every reader uses."""
    if is_halved_down:
        return _doubled(_doubled(plane, 0, (0, 0)), 1, (8, 7)) >> 4
    return _doubled(plane, 1, (1, 2)) >> 2


def _doubled(plane: np.ndarray, axis: int, biases: tuple[int, int]) -> np.ndarray:
    """Three times the nearer sample, the farther one, and a bias for even and for odd places."""
    shape = list(plane.shape)
    shape[axis] *= 2
    out = np.empty(shape, np.int16)
    near, lines = plane.swapaxes(0, axis), out.swapaxes(0, axis)
    even, odd = lines[::2], lines[1::2]
    even[:], odd[:] = 3 * near + biases[0], 3 * near + biases[1]
    even[0] += near[0]
    even[1:] += near[:-1]
    odd[:-1] += near[1:]
    odd[-1] += near[-1]
    return out
