"""A JPEG frame's coefficients to bytes and back. See docs/format-jpeg.md."""

from collections.abc import Sequence
from functools import partial

from imgcomp.coders.jpeg.components import Component
from imgcomp.coders.jpeg.stripes import count_blocks, decode_stripe, encode_stripe
from imgcomp.coders.jpeg.weights import Network, read_network
from imgcomp.errors import MissingModelError, NewerFormatError
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.fields import Buffer, ByteReader, join_parts
from imgcomp.formats.model import Model
from imgcomp.options import DEFAULT_EFFORT
from imgcomp.threads import map_threads, spans

# A stream's first byte names its network: 0 the file's model, else one of these. Never reorder.
BUILTIN_NETWORKS = {1: "72f206f6", 2: "86321a4c", 3: "ced86ba9"}
_OWN_MODEL = 0
_NETWORK_OF_EFFORT = {1: 1, 2: 2, 3: 2, 4: 3, 5: 3}
_BEST_NETWORK = 3
_STRIPE_BLOCKS = 1 << 15
_FEWEST_MCU_ROWS = 8  # of a stripe, whose first row has no neighbours above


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
    tasks = zip(stripes, reader.parts(len(stripes)), strict=True)
    map_threads(lambda task: decode_stripe(network, *task), tasks, threads)


def default_model() -> Model:
    return builtin_model(BUILTIN_NETWORKS[_NETWORK_OF_EFFORT[DEFAULT_EFFORT]])


def _encode(
    components: Sequence[Component], number: int, model: Model | None, threads: int
) -> bytes:
    network = _network(number, model)
    parts = map_threads(partial(encode_stripe, network), _stripes(components), threads)
    return bytes([number]) + join_parts(parts)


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
        for rows in spans(mcu_rows, max(-(-mcu_rows // count), _FEWEST_MCU_ROWS))
    ]
