"""format-graphics.md: answers."""

from functools import cache
from itertools import product

import numpy as np

from .notation import clamp, wrap

HISTORIES = [(0, 0, 0)] + [
    history
    for history in product(range(42), range(42), range(2))
    if (history[0] + 1) * (history[1] + 1) <= 42 and history[history[2]]
]


@cache
def next_history(number, yes):
    counts = list(HISTORIES[number][:2])
    counts[yes] += 1
    while (counts[0] + 1) * (counts[1] + 1) > 42:
        counts[1 - yes if counts[1 - yes] else yes] -= 1
    return HISTORIES.index((*counts, yes))


@cache
def slots_for(t):
    likelier = 2**16 * 65 ** abs(t) // (65 ** abs(t) + 64 ** abs(t))
    return likelier if t >= 0 else 2**16 - likelier


class Answers:
    """The arithmetic decoder, and all that gives it odds."""

    def __init__(self, data, arrays, profile, haste, size, met):
        self.data, self.shifts, self.met = data, 0, met
        self.low, self.high = 0, 2**56 - 1
        self.code = int.from_bytes(data[:7].ljust(7, b"\0"), "big")
        self.tables = arrays[f"graphics_{profile}_tables"]
        self.shared = arrays[f"graphics_{profile}_outputs"].copy()
        self.mixers = np.zeros((5, 16, 32), np.int64)
        self.risks = (16 * arrays[f"graphics_{profile}_risks"]).tolist()
        self.times, self.limit = [16] * len(self.risks), 2**12 * (1, 16, 64, 240)[haste]
        self.counter_bits, self.slot_bits = size, size - (2 if profile == "colours" else 6)
        self.counters, self.slots = {}, {}
        self.entries = arrays.get("graphics_entries", []) if profile == "colours" else []
        self.values = arrays.get("graphics_values")

    def answer(self, yes_slots):
        middle = self.low + ((self.high - self.low) >> 16) * yes_slots
        yes = int(self.code <= middle)
        self.low, self.high = (self.low, middle) if yes else (middle + 1, self.high)
        while self.low >> 48 == self.high >> 48:
            byte = sum(self.data[7 + self.shifts : 8 + self.shifts])
            ends = 256 * self.low, 256 * self.high + 255, 256 * self.code + byte
            self.low, self.high, self.code = (end % 2**56 for end in ends)
            self.shifts += 1
        return yes

    def recall(self, key):
        check, *found = self.slots.get(key >> 64 - self.slot_bits, (0, 0, 0))
        return tuple(found) if check == (key >> 16) % 2**24 else (0, 0)

    def remember(self, key, recalled, value):
        old, confidence = recalled
        following = (2, 3, 4, 5, 5, 6, 7, 7) if old == value else (2, 1, 1, 1, 1, 3, 3, 5)
        slot = (key >> 16) % 2**24, old if confidence >= 5 else value, following[confidence]
        self.slots[key >> 64 - self.slot_bits] = slot

    def look_up(self, key):
        bucket = (key >> 40) * len(self.entries) >> 24
        for entry in (self.entries[bucket] % 2**32).tolist() if len(self.entries) else []:
            if entry >> 19 == (key >> 27) % 2**13:
                self.met.add("dictionary")
                number = entry % 2**16
                return int(self.values[number : number + 1].sum()) % 2**32, (entry >> 16) % 8
        return 0, 0

    def ask(self, question, features, keys, mixer, pattern=None):
        places = [(key >> 64 - self.counter_bits, (key >> 32) % 256) for key in keys]
        found = [(self.counters.get(place, (0, 0)), check) for place, check in places]
        histories = [history if own == check else 0 for (own, history), check in found]
        features = [*features, *histories]
        units = np.maximum(self.tables[question, range(len(features)), features].sum(axis=0), 0)
        weights = wrap(self.shared[question] + self.mixers[question, mixer], 32) >> 9
        yes_slots = slots_for(clamp(wrap(int(units @ weights), 32) >> 10, -715, 715))
        yes = self.answer(yes_slots)
        change = (units * (2**16 * yes - yes_slots) + 128) >> 8
        self.shared[question] += change
        self.mixers[question, mixer] += change
        for (place, check), history in zip(places, histories, strict=True):
            self.counters[place] = check, next_history(history, yes)
        if pattern is not None:
            self.learn(pattern, 16 * (2**16 - yes_slots))
        self.met.add(f"question {question}")
        return yes

    def is_safe(self, pattern):
        return self.risks[pattern] < self.limit

    def learn(self, pattern, target):
        self.risks[pattern] += (target - self.risks[pattern]) >> self.times[pattern].bit_length()
        self.times[pattern] = min(self.times[pattern] + 1, 512)

    def quick(self, pattern):
        yes = self.answer(65535 - (self.risks[pattern] >> 4))
        self.learn(pattern, 0 if yes else 2**20)
        return yes
