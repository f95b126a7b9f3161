"""Choose a dictionary's entries from what pictures would have liked to recall.

An entry is a piece of the pictures, so several must have it that are not copies of each other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgcomp.coders.graphics.hashing import MULTIPLIER
from imgcomp.coders.graphics.memory import CHECK_SHIFT, VALUE_BITS, bucket_and_check
from imgcomp.coders.graphics.state import BUCKET, LOG_COST, LOG_VALUE
from imgcomp.primitives.logarithms import LOG_BITS

FEWEST_PICTURES = 3
_COPIED_SHARE = 0.8  # of a picture's widest contexts are in another, if it is a copy or a crop
_TESTED_KEYS = 128
_NARROWEST_FIRST = 5, 4, 2, 1, 3, 0  # the contexts of `colours`
_CONFIDENCE_STEPS = 0.3, 0.5, 0.65, 0.78, 0.86, 0.93
_ENTRY_TOLL = 0.5  # bits that it takes to confirm even a sure guess
_SUPPORT_WORTH = 0.05  # bits, for each picture in which an entry only confirms a narrower one


class Dictionary(NamedTuple):
    entries: np.ndarray  # (buckets, BUCKET) uint32
    values: np.ndarray  # (up to 2¹⁶,) uint32


class _Candidates(NamedTuple):
    keys: np.ndarray
    values: np.ndarray
    confidences: np.ndarray
    worth: np.ndarray  # bits saved over all the pictures


def find_originals(logs: Sequence[np.ndarray]) -> np.ndarray:
    """For each picture's recollections, the number of the picture that it copies, or its own."""
    keys = [np.unique(log[:, 0]) for log in logs]
    sizes = np.array([len(own) for own in keys])
    order = np.argsort(every_key := np.concatenate(keys))
    every_key, owners = every_key[order], np.repeat(np.arange(len(keys)), sizes)[order]
    originals, is_original = np.arange(len(keys)), np.zeros(len(keys), bool)
    for picture in np.argsort(-sizes, kind="stable"):
        tested = keys[picture][:: sizes[picture] // _TESTED_KEYS + 1]
        runs = zip(
            every_key.searchsorted(tested), every_key.searchsorted(tested, "right"), strict=True
        )
        sharers = np.concatenate([owners[:0], *(owners[start:stop] for start, stop in runs)])
        shared = np.bincount(sharers, minlength=len(keys)) * is_original
        if shared.max() > _COPIED_SHARE * len(tested):
            originals[picture] = shared.argmax()
        else:
            is_original[picture] = True
    return originals


def build_dictionary(logs: Sequence[np.ndarray], most_entries: int) -> Dictionary:
    """From the recollections of different pictures, one array for each."""
    found = []
    if len(logs) >= FEWEST_PICTURES:
        pictures = np.repeat(np.arange(len(logs), dtype=np.int16), [len(log) for log in logs])
        values = np.concatenate([log[:, LOG_VALUE] for log in logs])
        costs = np.concatenate([log[:, LOG_COST] for log in logs]) / (1 << LOG_BITS)
        for context in _NARROWEST_FIRST:
            keys = np.concatenate([log[:, context] for log in logs])
            found.append(_candidates(keys, values, pictures, costs))
    if not any(len(candidates.keys) for candidates in found):
        return Dictionary(np.empty((0, BUCKET), np.uint32), np.empty(0, np.uint32))
    return _pack(_Candidates(*map(np.concatenate, zip(*found, strict=True))), most_entries)


def _candidates(
    keys: np.ndarray, values: np.ndarray, pictures: np.ndarray, costs: np.ndarray
) -> _Candidates:
    """For each key, the value that follows it in most pictures. What they save leaves `costs`."""
    # A picture has one vote for a pair of key and value: its first meeting, which costs the most.
    used = np.flatnonzero(keys)
    pairs = keys[used] + values[used] * MULTIPLIER
    order = np.argsort(pairs, kind="stable")
    is_new_pair = _starts(pairs[order])
    is_vote = is_new_pair | _starts(pictures[used[order]])
    votes, pair_of_vote = used[order[is_vote]], is_new_pair[is_vote].cumsum() - 1
    firsts, support = used[order[is_new_pair]], np.bincount(pair_of_vote)

    _, key_of_pair = np.unique(keys[firsts], return_inverse=True)
    shares = support / (np.bincount(key_of_pair, support)[key_of_pair] + 1)
    ranked = np.flatnonzero(support >= FEWEST_PICTURES)
    ranked = ranked[np.lexsort((-support[ranked], key_of_pair[ranked]))]
    winners = ranked[_starts(key_of_pair[ranked])]

    prices = np.full(len(firsts), np.inf)
    prices[winners] = _ENTRY_TOLL - np.log2(shares[winners])
    savings = np.maximum(costs[votes] - prices[pair_of_vote], 0)
    costs[votes] -= savings
    worth = np.bincount(pair_of_vote, savings)[winners] + _SUPPORT_WORTH * support[winners]
    confidences = 1 + np.searchsorted(_CONFIDENCE_STEPS, shares[winners])
    return _Candidates(keys[firsts[winners]], values[firsts[winners]], confidences, worth)


def _pack(candidates: _Candidates, most_entries: int) -> Dictionary:
    """The worthiest values get numbers, and the worthiest entries of each bucket its places."""
    values, numbers = np.unique(candidates.values, return_inverse=True)
    ranking = np.argsort(-np.bincount(numbers, candidates.worth), kind="stable")
    numbers = np.argsort(ranking)[numbers]
    count = -(-min(len(numbers) * 3 // 2, most_entries) // BUCKET)
    buckets, checks = bucket_and_check(candidates.keys, count)
    order = np.lexsort((-candidates.worth, buckets))
    order = order[numbers[order] < min(1 << VALUE_BITS, most_entries // 8)]
    places = np.arange(len(order)) - buckets[order].searchsorted(buckets[order])
    order, places = order[places < BUCKET], places[places < BUCKET]
    used, numbers = np.unique(numbers[order], return_inverse=True)
    entries = np.zeros((count, BUCKET), np.uint32)
    entries[buckets[order], places] = (
        checks[order] << CHECK_SHIFT | candidates.confidences[order] << VALUE_BITS | numbers
    )
    return Dictionary(entries, values[ranking[used]].astype(np.uint32))


def _starts(runs: np.ndarray) -> np.ndarray:
    """Whether each element differs from the one before."""
    is_start = np.ones(len(runs), bool)
    is_start[1:] = runs[1:] != runs[:-1]
    return is_start
