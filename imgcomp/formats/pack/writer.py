"""Write a pack from front to back."""

from array import array
from collections.abc import Callable, Iterable

from imgcomp.formats.fields import ByteReader
from imgcomp.formats.pack.framing import SIGNATURE, Catalogue, Header, index_bytes
from imgcomp.formats.pack.records import Record, framed


class PackWriter:
    """Takes one record for each name, in order."""

    def __init__(
        self, write: Callable[[bytes], object], catalogue: Catalogue, records: int
    ) -> None:
        self._write = write
        write(front := catalogue.front(records))
        self._header = Header.read(ByteReader(memoryview(front)[len(SIGNATURE) :]))
        self._heads = array("Q")
        self.size = len(front)

    def add(self, record: Record) -> None:
        self.add_chunks(record.head, [record.body])

    def add_chunks(self, head: int, body: Iterable[bytes]) -> None:
        """If `body` raises, nothing counts as added: cut the output back to `size`."""
        size = self.size
        for piece in framed(head, body, len(self._heads), size):
            self._write(piece)
            size += len(piece)
        self._heads.append(head)
        self.size = size

    def finish(self) -> None:
        assert len(self._heads) == self._header.records
        self._write(index := index_bytes(self._header, self._heads, self.size))
        self.size += len(index)
