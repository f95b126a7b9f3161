"""A file that lies in an archive or behind a URL, and the store from which it is read."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from imgcomp.formats.blobs import Blob, Buffer, LazyBytes, chunks_of
from imgcomp.formats.spool import spooled


class Store(ABC):
    """It pickles small, since every batch of tasks carries a copy to its worker."""

    is_sequential = False  # its files are quick to read only in their order

    def __init__(self, location: str) -> None:
        self.location = location  # a path from the root, or a URL with its credentials
        self.models: dict[str, Entry] = {}  # its files that are named as kept models are

    @abstractmethod
    def chunks(self, entry: "Entry") -> Iterator[Buffer]: ...

    def blob(self, entry: "Entry") -> Blob:
        return spooled(self.chunks(entry))

    def url_of(self, entry: "Entry") -> str | None:
        """With its credentials, if the file has one of its own."""
        return None

    def has_sidecar(self, entry: "Entry") -> bool:
        return entry.has_sidecar

    def neighbour(self, entry: "Entry", suffix: str) -> "Entry | None":
        """Its sidecar with this suffix."""
        return (entry.neighbours or {}).get(suffix)

    def model_file(self, name: str) -> bytes | None:
        return bytes(self.models[name].source) if name in self.models else None


class Entry(NamedTuple):
    store: Store
    place: Any  # what the store needs to find it
    size: int
    has_sidecar: bool = False
    neighbours: Mapping[str, "Entry"] | None = None  # the sidecars that jobs read, by suffix
    data: Blob | None = None  # if it was read ahead

    @property
    def source(self) -> Blob:
        return self.store.blob(self) if self.data is None else self.data

    def chunks(self) -> Iterator[Buffer]:
        return self.store.chunks(self) if self.data is None else chunks_of(self.data)

    def read_ahead(self) -> "Entry":
        """With its contents and its sidecars', so that a job can read them at any time."""
        data, neighbours = self.source, self.neighbours
        neighbours = neighbours and {end: entry.read_ahead() for end, entry in neighbours.items()}
        return self._replace(data=data, neighbours=neighbours)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process had better read a large file for itself."""
        return Entry, self[:-1] if isinstance(self.data, LazyBytes) else self[:]
