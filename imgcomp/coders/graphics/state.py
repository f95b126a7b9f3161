"""What the kernels of one tile share."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Profile(IntEnum):
    """Each has weights of its own."""

    BILEVEL = 0  # at most two colours
    LABELS = 1  # guesses come from the neighbours, and are judged by shape
    COLOURS = 2  # guesses also come from wherever the same neighbourhood was met before


class Question(IntEnum):
    GUESS = 0  # is the pixel this colour?
    RUN = 1  # does the colour on the left last to the end of the calm stretch?
    SPLIT = 2  # does it last to this column?
    BYTE = 3  # is the next byte of an unguessed pixel this one?
    BIT = 4  # is that byte's next bit set?


QUESTIONS = len(Question)
FEATURES = 22  # the most that a question has; each is a byte
UNITS = 32  # of the network's hidden layer
MIXERS = 16  # sets of output weights for each question
# Patterns say whether an answer is safe; see `shortcut`. Those of first guesses start at 0.
SECOND_GUESSES, RUNS, PATTERNS = 4096, 4352, 4608
CONTEXTS = 6  # by which a colour is recalled
BUCKET = 8  # entries of a dictionary that share a place
MARGIN = 16  # columns on each side of a row
RING = 8  # rows that are kept

# Columns of a logged decision, after its features, and of a logged recollection, after its keys.
LOG_QUESTION, LOG_COUNT, LOG_ANSWER, DECISION_BYTES = range(FEATURES, FEATURES + 4)
LOG_VALUE, LOG_COST, RECOLLECTION_WORDS = range(CONTEXTS, CONTEXTS + 3)

# Registers: numbers that change at every pixel. They are one array so that helpers can set them.
(
    LOW,  # of the arithmetic coder's interval
    HIGH,
    CODE,  # the bytes being read
    POSITION,  # in the stream
    WEST,  # the pixel on the left
    WEST_TAGS,  # the tags of the eight on the left, nearest in the lowest byte
    FORMER,  # the colour that WEST took over from
    BACKGROUND,  # the colour of the last long run
    SPELLED,  # the last pixel that no guess matched
    CHANGE,  # the column of this row's last change of colour
    TRAIL,  # a hash of this row's last changes of colour, and of the gaps between them
    BREAKS,  # of the last runs, a bit each for whether it broke
    NO_SLOTS,  # the network's last odds of a no, out of 2¹⁶
    DECISIONS,  # how many the network has made
    RECOLLECTIONS,  # how many have been logged
    REGISTERS,
) = range(16)


class Weights(NamedTuple):
    """What a model gives one profile. Coding never changes it."""

    tables: np.ndarray  # (QUESTIONS × FEATURES × 256 × UNITS,) int8: features' shares of the units
    outputs: np.ndarray  # (QUESTIONS, UNITS) int32: units → log odds, before any learning
    risks: np.ndarray  # (PATTERNS,) int32, before any learning; see `shortcut`
    entries: np.ndarray  # (buckets, BUCKET) uint32: the dictionary; see `memory`
    values: np.ndarray  # (2¹⁶,) uint32: what its entries stand for


class Rows(NamedTuple):
    """Row y is at y mod RING, and column x at x + MARGIN. A pixel is its bytes as one number."""

    pixels: np.ndarray  # (RING, columns) uint32
    tags: np.ndarray  # (RING, columns) uint8: a hash of each, so that a vector holds more of them
    before: np.ndarray  # (RING, columns) uint32: the page before, as far as the row below
    source: np.ndarray  # (1, columns) uint32: when writing, the row to be coded


class Logs(NamedTuple):
    """For training. They are filled as far as they reach, so empty ones log nothing."""

    decisions: np.ndarray  # (n, DECISION_BYTES) uint8
    recollections: np.ndarray  # (n, RECOLLECTION_WORDS) int64


class State(NamedTuple):
    profile: int
    is_reading: bool
    risk_limit: int
    stream: np.ndarray  # uint8
    weights: Weights
    counters: np.ndarray  # (a power of two,) uint16; see `counters`
    slots: np.ndarray  # (a power of two,) int64; see `memory`
    rows: Rows
    logs: Logs
    mixers: np.ndarray  # (QUESTIONS, MIXERS + 1, UNITS) int32: output weights; the last are shared
    risks: np.ndarray  # (PATTERNS,) int32; see `shortcut`
    registers: np.ndarray  # (REGISTERS,) int64
