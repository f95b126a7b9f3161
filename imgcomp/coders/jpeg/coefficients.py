"""A JPEG frame's coefficients to bytes and back. See docs/format-jpeg.md."""

from collections.abc import Sequence

import numpy as np

from imgcomp.coders.jpeg.blocks import COEFFICIENTS
from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.context import CONTEXT, new_history
from imgcomp.coders.jpeg.network import LANES, TURNS, lane_type
from imgcomp.coders.jpeg.planes import planes_of
from imgcomp.coders.jpeg.stream import Stream, check_finished, finish, reading, writing
from imgcomp.coders.jpeg.wavefront import MOST_SYMBOLS, WAVE_SYMBOLS, code_plane
from imgcomp.coders.jpeg.weights import Network, read_network
from imgcomp.errors import MissingModelError, NewerFormatError
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_EFFORT
from imgcomp.primitives.fixed_point import aligned
from imgcomp.threads import map_threads, spans

# A stream's first byte names its network: 0 the file's model, else one of these. Never reorder.
BUILTIN_NETWORKS = {1: "fc9c6d02", 2: "fc9c6d02", 3: "fc9c6d02"}
_OWN_MODEL = 0
_NETWORK_OF_EFFORT = {1: 1, 2: 2, 3: 2, 4: 3, 5: 3}
_BEST_NETWORK = 3
_STRIPE_BLOCKS = 1 << 16


def encode_coefficients(
    components: Sequence[Component], model: Model | None, effort: int, threads: int
) -> bytes:
    """A trained model is used at every effort. The highest also try the largest built-in one."""
    builtin = _NETWORK_OF_EFFORT[effort]
    numbers = [builtin] if model is None else [_OWN_MODEL] + [builtin] * (builtin == _BEST_NETWORK)
    return min((_encode(components, number, model, threads) for number in numbers), key=len)


def decode_coefficients(
    data: Buffer, components: Sequence[Component], model: Model | None, threads: int
) -> None:
    """Fill the components' coefficients, which are C-ordered."""
    reader = ByteReader(data)
    network = _network(reader.byte(), model)
    stripes = _stripes(components)

    def decode_stripe(task: tuple[list[Component], Buffer]) -> None:
        stream = reading(task[1], WAVE_SYMBOLS)
        _code_stripe(stream, network, task[0], None)
        check_finished(stream, task[1])

    map_threads(decode_stripe, zip(stripes, reader.parts(len(stripes)), strict=True), threads)


def default_model() -> Model:
    return builtin_model(BUILTIN_NETWORKS[_NETWORK_OF_EFFORT[DEFAULT_EFFORT]])


def count_blocks(components: Sequence[Component]) -> int:
    return sum(component.coefficients.size for component in components) // COEFFICIENTS


def _encode(
    components: Sequence[Component], number: int, model: Model | None, threads: int
) -> bytes:
    network = _network(number, model)

    def encode_stripe(stripe: list[Component]) -> bytes:
        stream = writing(count_blocks(stripe) * MOST_SYMBOLS)
        _code_stripe(stream, network, stripe, True)
        return finish(stream)

    return bytes([number]) + join_parts(map_threads(encode_stripe, _stripes(components), threads))


def _network(number: int, model: Model | None) -> Network:
    if number in BUILTIN_NETWORKS:
        return builtin_model(BUILTIN_NETWORKS[number]).derived(read_network)
    if number != _OWN_MODEL:
        raise NewerFormatError(f"the file needs JPEG network number {number}; upgrade imgcomp")
    if model is None:
        raise MissingModelError("the file was coded with a trained model, but names none")
    return model.derived(read_network)


def _stripes(components: Sequence[Component]) -> list[list[Component]]:
    """Runs of MCU rows, of about equal height, that are coded apart."""
    mcu_rows = max(-(-len(c.coefficients) // c.sampling[0]) for c in components) or 1
    count = -(-count_blocks(components) // _STRIPE_BLOCKS) or 1
    return [
        [
            c._replace(
                coefficients=c.coefficients[rows.start * c.sampling[0] : rows.stop * c.sampling[0]]
            )
            for c in components
        ]
        for rows in spans(mcu_rows, -(-mcu_rows // count))
    ]


def _code_stripe(
    stream: Stream, network: Network, stripe: list[Component], is_writing: bool | None
) -> None:
    history = new_history(max(component.coefficients.shape[1] for component in stripe))
    contexts, turns = aligned(np.zeros(LANES, CONTEXT)), aligned(np.zeros(1, TURNS))
    for plane in planes_of(stripe):
        weights = network.roles[plane.number > 0]
        lanes = aligned(np.zeros(LANES, lane_type(weights.stops.shape[1])))
        code_plane(
            stream, weights, network.tables, plane, history, contexts, lanes, turns, is_writing
        )
