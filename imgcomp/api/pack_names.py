"""The names in a pack that grows: each new file must decode to a place of its own."""

from collections.abc import Callable

from imgcomp.api.container import Container
from imgcomp.formats.names import DECODED_SUFFIXES, add_folders_above, folders_above
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, Record, image_sections


class HeldNames:
    """`record_of` takes a file's number, and is called only where two names come close."""

    def __init__(self, record_of: Callable[[int], Record]) -> None:
        self._record_of = record_of
        self.files: dict[str, int] = {}
        self._folders: set[str] = set()

    def add(self, name: str, number: int, kind: Kind) -> None:
        add_folders_above(name, self._folders)
        if kind is Kind.FOLDER:
            self._folders.add(name)
        elif kind is not Kind.ABSENT:
            self.files[name] = number

    def add_all(self, reader: PackReader) -> None:
        for number, name in enumerate(reader.names):
            self.add(name, number, reader.kind(number))

    def clash(self, name: str, *, is_folder: bool = False) -> str | None:
        """Why a file of this new name could not be decoded beside the others, if it could not."""
        if name in self._folders and not is_folder:
            return "the pack holds a folder of that name"
        for path in (name, *folders_above(name)):
            if path in self.files:
                return f"the pack holds a file named {path}"
            stem = path.rpartition(".")[0]
            if stem in self.files and path == stem + self._added_suffix(stem):
                return f"the pack's {stem} decodes to {path}"
        return None

    def taken_suffixes(self, name: str) -> tuple[str, ...]:
        """Those that decoding must not add to `name`."""
        rivals = ((suffix, name + suffix) for suffix in DECODED_SUFFIXES)
        return tuple(end for end, path in rivals if path in self.files or path in self._folders)

    def _added_suffix(self, name: str) -> str:
        if not (record := self._record_of(self.files[name])).kind.is_image:
            return ""
        return Container(image_sections(record)).added_extension(name)
