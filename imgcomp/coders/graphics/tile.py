"""One tile as a stream: (pages, H, W, depth) bytes, as `pixels.pixel_bytes` gives them."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.rows import LANES
from imgcomp.coders.graphics.scan import KERNELS, Job
from imgcomp.coders.graphics.state import (
    DECISION_BYTES,
    MARGIN,
    RECOLLECTION_WORDS,
    RING,
    Logs,
    Profile,
    Rows,
    Weights,
)
from imgcomp.formats.fields import Buffer
from imgcomp.primitives.rans import unfinished

LEAST_SIZE = 8


class Setup(NamedTuple):
    profile: Profile
    size: int  # log₂ of the number of counters
    weights: Weights


def table_size(profile: Profile, changes: int, is_roomy: bool = False) -> int:
    """For `Setup.size`. Clearing tables and missing the cache can take most of a tile's time."""
    extra, most = (4, 21) if profile == Profile.COLOURS else (2, 20)
    return max(min(changes.bit_length() + extra, most), LEAST_SIZE) + 2 * is_roomy


def empty_logs(decisions: int, recollections: int) -> Logs:
    return Logs(
        np.empty((decisions, DECISION_BYTES), np.uint8),
        np.empty((recollections, RECOLLECTION_WORDS), np.int64),
    )


_NO_LOGS = empty_logs(0, 0)


def encode_tile(
    pixels: np.ndarray, setup: Setup, holes: np.ndarray | None, room: int
) -> tuple[bytes, int] | None:
    """The stream and the number of decisions, or None if it takes more than `room` bytes.

    `holes` is (pages, H, W).
    """
    stream, own = np.empty(max(room, 0), np.uint8), pixels if holes is None else pixels.copy()
    length, decisions, _ = _code(False, stream, own, setup, holes, _NO_LOGS)
    return (stream[:length].tobytes(), decisions) if length <= room else None


def log_tile(pixels: np.ndarray, setup: Setup, logs: Logs) -> tuple[int, Logs]:
    """The bytes that coding takes, and the parts of `logs` that it has filled."""
    stream = np.empty(2 * pixels.size + 64, np.uint8)
    length, decisions, recollections = _code(False, stream, pixels, setup, None, logs)
    return length, Logs(logs.decisions[:decisions], logs.recollections[:recollections])


def decode_tile(data: Buffer, out: np.ndarray, setup: Setup, holes: np.ndarray | None) -> None:
    stream = np.frombuffer(bytearray(data), np.uint8)
    if _code(True, stream, out, setup, holes, _NO_LOGS)[0] != len(stream):
        raise unfinished()


def _code(
    is_reading: bool,
    stream: np.ndarray,
    pixels: np.ndarray,
    setup: Setup,
    holes: np.ndarray | None,
    logs: Logs,
) -> tuple[int, int, int]:
    pages, height, width, depth = pixels.shape
    size = min(setup.size, (pages * height * width).bit_length() + LEAST_SIZE)
    slots = 1 << size - (2 if setup.profile == Profile.COLOURS else 6)
    columns = width + 2 * MARGIN + LANES
    planes = np.zeros((2 * RING + 1, columns), np.uint32)
    rows = Rows(planes[:RING], np.empty((RING, columns), np.uint8), planes[RING:-1], planes[-1:])
    job = Job(
        is_reading,
        stream,
        pixels.reshape(pages, height, width * depth),
        depth,
        np.empty((pages, height, 0), bool) if holes is None else np.array(holes, order="C"),
        setup.weights,
        np.zeros(1 << size, np.uint16),
        np.zeros(slots, np.int64),
        rows,
        logs,
    )
    return KERNELS[setup.profile](job)
