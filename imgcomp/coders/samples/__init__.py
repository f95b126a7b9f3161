"""The coder of photographs and measurements: exact, or with each sample within a bound.

docs/format-samples.md specifies the bytes.
"""

from functools import lru_cache
from itertools import product

import numpy as np

from imgcomp.coders.samples.network.weights import Network, has_network, read_network
from imgcomp.coders.samples.tiles import decode_tile, encode_tile
from imgcomp.errors import DamagedFileError, NewerFormatError
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.formats.model import Model
from imgcomp.threads import map_threads, spans

Window = tuple[slice, ...]

_TILE_PIXELS = 1 << 19  # large enough that learning afresh in each tile costs little
_TILE_SAMPLES = 1 << 22
_TILE_ROWS, _TILE_COLUMNS = 4096, 2048
# By effort. Under a bound, each error teaches so little that none is skipped.
_RESTS = {1: 3, 2: 2, 3: 1, 4: 1, 5: 1}

# A tile names its network: 0 none, 1 the file's model, else one of these. Never reorder.
BUILTIN_NETWORKS = {2: "8d99f0e7", 3: "86f2c837"}
_NO_NETWORK, _OWN_MODEL = 0, 1
_NETWORK_OF_EFFORT = {4: 2, 5: 3}
_FORM_BITS = 4


def encode_samples(
    samples: np.ndarray,
    holes: np.ndarray | None,
    bound: int,
    effort: int,
    threads: int,
    model: Model | None = None,
) -> bytes:
    """Code (pages, H, W, C) bools or integers. Their shape and type are not stored.

    The network is the `model`'s, or else the effort's. A tile that is smaller without has none.
    """
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    wanted = _OWN_MODEL if model else _NETWORK_OF_EFFORT.get(effort, _NO_NETWORK)

    def encode(window: Window, number: int) -> bytes:
        own_holes = None if holes is None else holes[window]
        rest = 0 if bound or number else _RESTS[effort]
        network = _network(number, model, window)
        form, body = encode_tile(samples[window], own_holes, bound, rest, network)
        return bytes([number << _FORM_BITS | form]) + body

    def smallest(window: Window) -> bytes:
        plain = encode(window, _NO_NETWORK)
        return min(plain, encode(window, wanted), key=len) if wanted else plain

    return join_parts(map_threads(smallest, _windows(samples.shape), threads))


def decode_samples(
    data: Buffer,
    out: np.ndarray,
    holes: np.ndarray | None,
    bound: int,
    threads: int,
    model: Model | None = None,
) -> None:
    def decode(tile: tuple[Window, Buffer]) -> None:
        window, reader = tile[0], ByteReader(tile[1])
        own_holes = None if holes is None else holes[window]
        number, form = divmod(reader.byte(), 1 << _FORM_BITS)
        network = _network(number, model, window)
        decode_tile(form, reader.rest(), numbers[window], own_holes, bound, network)

    windows, numbers = _windows(out.shape), out.view(np.uint8) if out.dtype == bool else out
    map_threads(decode, zip(windows, ByteReader(data).parts(len(windows)), strict=True), threads)
    if out.dtype == bool:
        numbers &= 1


def builtin_network(effort: int) -> Model:
    return builtin_model(BUILTIN_NETWORKS[_NETWORK_OF_EFFORT[effort]])


def _network(number: int, model: Model | None, window: Window) -> Network | None:
    if number == _NO_NETWORK:
        return None
    if number in BUILTIN_NETWORKS:
        model = builtin_model(BUILTIN_NETWORKS[number])
    elif number != _OWN_MODEL:
        raise NewerFormatError("the file uses an unknown network; upgrade imgcomp")
    if model is None or not has_network(model):
        raise DamagedFileError("the file is damaged: it names no model with a network for samples")
    return model.derived(read_network)._replace(corner=(window[1].start, window[2].start))


@lru_cache(64)
def _windows(shape: tuple[int, ...]) -> list[Window]:
    pages, height, width, channels = shape
    columns = _even_share(width, _TILE_COLUMNS)
    rows = _even_share(height, min(_TILE_PIXELS // columns, _TILE_ROWS))
    planes = _TILE_SAMPLES // (rows * columns)
    own_channels = _even_share(channels, planes)
    sides = _even_share(pages, planes // own_channels), rows, columns, own_channels
    return list(product(*map(spans, shape, sides)))


def _even_share(length: int, most: int) -> int:
    """The size of the fewest equal pieces, none over `most`."""
    return -(-length // -(-length // most))
