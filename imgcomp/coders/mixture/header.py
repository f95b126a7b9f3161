"""A picture's header: the layers that it is the sum of, each with its planes, scale and steps."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from imgcomp.errors import DamagedFileError
from imgcomp.formats.fields import BitReader, BitWriter
from imgcomp.primitives.colour import ColourMap
from imgcomp.primitives.steps import STEP_CODE_BITS

MOST_LAYERS = 8
AREA = 128  # the side of the squares in which restoration is switched on and off
WEIGHTINGS = 4
CODE_GRAIN = 4  # a layer's step code is a multiple of this
FOLLOWER_GRAIN = 16  # step codes to a `follower_offset` of 1


class Layer(NamedTuple):
    code: int  # of the lead plane's step
    planes: tuple[int, ...]  # which of the picture's planes it has, the lead first
    scale_bits: int = 0  # how many times its sides are halved
    follower_offset: int = 0  # of the other planes' step code, in FOLLOWER_GRAIN
    weighting: int = 0  # picks a quantisation matrix: a row of the model's `step_shapes`
    has_area_steps: bool = False

    def size(self, height: int, width: int) -> tuple[int, int]:
        return -(-height >> self.scale_bits), -(-width >> self.scale_bits)

    def write(self, header: BitWriter, channels: int) -> None:
        header.put(self.code // CODE_GRAIN, STEP_CODE_BITS - 2)
        is_plain = self == Layer(self.code, tuple(range(channels)))
        header.put(is_plain, 1)
        if not is_plain:
            header.put(sum(1 << plane for plane in self.planes), channels)
            header.put(self.scale_bits, 2)
            header.put(self.follower_offset, 6)
            header.put(self.weighting, 2)
            header.put(self.has_area_steps, 1)


class Setting(NamedTuple):
    """What a stripe's contexts know of the image around it."""

    layer: Layer
    offsets: list[int]  # of each of the layer's planes, from mid-grey
    is_correction: bool


class LayerHeader(NamedTuple):
    setting: Setting
    switches: np.ndarray | None  # (planes, rows, columns) bool: the areas to restore


def _read_layer(header: BitReader, channels: int) -> Layer:
    code = header.get(STEP_CODE_BITS - 2) * CODE_GRAIN
    if header.get(1):
        return Layer(code, tuple(range(channels)))
    mask = header.get(channels)
    if mask == 0:
        raise DamagedFileError("the file is damaged: a layer has no planes")
    planes = tuple(plane for plane in range(channels) if mask >> plane & 1)
    return Layer(
        code, planes, header.get(2), header.get_signed(6), header.get(2), bool(header.get(1))
    )


def setting_for(layer: Layer, earlier: Iterable[Layer], offsets: list[int]) -> Setting:
    """A layer corrects earlier ones if any of them has its lead plane."""
    is_correction = any(layer.planes[0] in other.planes for other in earlier)
    own = [0 if is_correction else offsets[plane] for plane in layer.planes]
    return Setting(layer, own, is_correction)


def switch_shape(layer: Layer, height: int, width: int) -> tuple[int, int, int]:
    rows, columns = layer.size(height, width)
    return len(layer.planes), -(-rows // AREA), -(-columns // AREA)


def write_layers(header: BitWriter, layers: list[LayerHeader], channels: int) -> None:
    for index, (setting, switches) in enumerate(layers, 1):
        setting.layer.write(header, channels)
        header.put(is_restored := switches is not None and any(switches.flat), 1)
        if switches is not None and is_restored and switches.size > 1:
            bits = np.packbits(switches, axis=None, bitorder="little")
            header.put(int.from_bytes(bits.tobytes(), "little"), switches.size)
        header.put(index < len(layers), 1)


def read_layers(
    header: BitReader, colour: ColourMap, shape: tuple[int, ...], dtype: np.dtype
) -> list[LayerHeader]:
    height, width, channels = shape
    layers: list[LayerHeader] = []
    offsets = colour.offsets(dtype)
    while len(layers) < MOST_LAYERS:
        layer, switches = _read_layer(header, channels), None
        if header.get(1):
            count = math.prod(grid := switch_shape(layer, height, width))
            bits = (header.get(count) if count > 1 else 1).to_bytes(-(-count // 8), "little")
            flags = np.unpackbits(np.frombuffer(bits, np.uint8), count=count, bitorder="little")
            switches = flags.view(bool).reshape(grid)
        earlier = (other.setting.layer for other in layers)
        layers.append(LayerHeader(setting_for(layer, earlier, offsets), switches))
        if not header.get(1):
            return layers
    raise DamagedFileError("the file is damaged: it has too many layers")
