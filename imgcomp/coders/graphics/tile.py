"""One tile as a stream: (pages, H, W, depth) bytes, as `pixels.pixel_bytes` gives them."""

from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.rows import LANES
from imgcomp.coders.graphics.scan import KERNELS, Job
from imgcomp.coders.graphics.shortcut import LIMITS
from imgcomp.coders.graphics.state import (
    DECISION_BYTES,
    MARGIN,
    RECOLLECTION_WORDS,
    RING,
    Logs,
    Profile,
    Weights,
)
from imgcomp.formats.fields import Buffer
from imgcomp.primitives.rans import unfinished

LEAST_SIZE = 15


class Setup(NamedTuple):
    profile: Profile
    size: int  # log₂ of the number of counters, for a large tile
    haste: int  # 0 to 3: the higher, the more answers take the shortcut
    weights: Weights


class Outcome(NamedTuple):
    length: int  # of the stream; more than its room if that ran out
    decisions: int  # that the network made
    recollections: int  # that were logged
    risks: np.ndarray  # as they were at the end


def table_size(profile: Profile, changes: int, is_roomy: bool = False) -> int:
    """For `Setup.size`. Clearing tables and missing the cache can take most of a tile's time."""
    extra, most = (4, 21) if profile == Profile.COLOURS else (2, 19)
    return max(min(changes.bit_length() + extra, most), LEAST_SIZE) + is_roomy


def empty_logs(decisions: int, recollections: int) -> Logs:
    return Logs(
        np.empty((decisions, DECISION_BYTES), np.uint8),
        np.empty((recollections, RECOLLECTION_WORDS), np.int64),
    )


NO_LOGS = empty_logs(0, 0)


def encode_tile(
    pixels: np.ndarray, setup: Setup, holes: np.ndarray | None, room: int, logs: Logs = NO_LOGS
) -> tuple[bytes | None, Outcome]:
    """The stream is None if it takes more than `room` bytes. `holes` is (pages, H, W)."""
    stream, own = np.empty(max(room, 0), np.uint8), pixels if holes is None else pixels.copy()
    outcome = _code(False, stream, own, setup, holes, logs)
    return stream[: outcome.length].tobytes() if outcome.length <= room else None, outcome


def decode_tile(data: Buffer, out: np.ndarray, setup: Setup, holes: np.ndarray | None) -> None:
    stream = np.frombuffer(bytearray(data), np.uint8)
    if _code(True, stream, out, setup, holes, NO_LOGS).length != len(stream):
        raise unfinished()


def _code(
    is_reading: bool,
    stream: np.ndarray,
    pixels: np.ndarray,
    setup: Setup,
    holes: np.ndarray | None,
    logs: Logs,
) -> Outcome:
    pages, height, width, depth = pixels.shape
    size = min(setup.size, (pages * height * width).bit_length() + 6)
    risks = setup.weights.risks.copy()
    job = Job(
        is_reading,
        LIMITS[setup.haste],
        stream,
        pixels.reshape(pages, height, width * depth),
        depth,
        np.empty((pages, height, 0), bool) if holes is None else np.array(holes, order="C"),
        setup.weights,
        np.zeros(1 << size, np.uint16),
        np.zeros(1 << size - (2 if setup.profile == Profile.COLOURS else 6), np.int64),
        np.zeros((2 * RING + 1, width + 2 * MARGIN + LANES), np.uint32),
        np.empty((RING, width + 2 * MARGIN + LANES), np.uint8),
        risks,
        logs,
    )
    length, decisions, recollections = KERNELS[setup.profile](job)
    return Outcome(length, decisions, recollections, risks)
