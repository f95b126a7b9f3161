"""A record that repeats an earlier one is written as a *link*: a head that says how far back."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from imgcomp.formats.fields import Buffer, varint
from imgcomp.formats.pack.frames import KIND_BITS, KIND_MASK, kinds_of
from imgcomp.formats.pack.records import Kind

LEAST_LINKED_BYTES = 5  # a shorter body costs no more than a link, and stands alone under damage
_DIGEST_BYTES = 20  # of SHA-256: a collision takes 2⁸⁰ trials, even on purpose


class RecordHash:
    def __init__(self, head: int) -> None:
        self._hash = hashlib.sha256(varint(head))

    def passing(self, body: Iterable[Buffer]) -> Iterator[Buffer]:
        for chunk in body:
            self._hash.update(chunk)
            yield chunk

    def digest(self, rest: Iterable[Buffer] = ()) -> bytes:
        for chunk in rest:
            self._hash.update(chunk)
        return self._hash.digest()[:_DIGEST_BYTES]


class Originals:
    """Records by their digests: a hash table of 28 bytes for each, a fifth of a dict's."""

    def __init__(self, records: int) -> None:
        self._digests = bytearray(_DIGEST_BYTES * records)
        self._slots = array("i", [-1]) * (2 * records + 1)

    def find(self, digest: bytes) -> int | None:
        number = self._slots[self._slot(digest)]
        return None if number < 0 else number

    def add(self, digest: bytes, number: int) -> None:
        self._slots[self._slot(digest)] = number
        self._digests[_DIGEST_BYTES * number : _DIGEST_BYTES * (number + 1)] = digest

    def _slot(self, digest: bytes) -> int:
        """The digest's own, or the free one where it belongs."""
        slots, digests = self._slots, self._digests
        slot = int.from_bytes(digest[:8]) % len(slots)
        while slots[slot] >= 0 and not digests.startswith(digest, _DIGEST_BYTES * slots[slot]):
            slot = (slot + 1) % len(slots)
        return slot


def link_head(distance: int) -> int:
    return distance << KIND_BITS | Kind.ABSENT


def is_link(head: int) -> bool:
    return head > 0 and head & KIND_MASK == Kind.ABSENT


def follow_links(
    heads: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each record, the number, the head and the offset of the one that holds its body.

    A link to anything but an earlier file or image counts as lost, and gets zeros.
    """
    owners = np.arange(len(heads), dtype=np.int32)
    links = np.flatnonzero((heads > 0) & (kinds_of(heads) == Kind.ABSENT))
    if not len(links):
        return owners, heads, offsets
    targets = links - (heads[links] >> KIND_BITS).astype(np.int64)
    owners[links] = np.where(targets >= 0, targets, links)
    heads, offsets = heads[owners], offsets[owners]
    broken = links[heads[links] & KIND_MASK <= Kind.FOLDER]
    heads[broken] = offsets[broken] = 0
    return owners, heads, offsets
