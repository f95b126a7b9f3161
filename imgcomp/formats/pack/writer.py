"""Write a pack from front to back."""

from array import array
from collections.abc import Callable, Iterable, Sequence

from imgcomp.errors import Error, OutputError
from imgcomp.formats.blobs import chunks_of
from imgcomp.formats.builtin import DEFAULT_ID, is_builtin
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.model import Model
from imgcomp.formats.pack.frames import framed
from imgcomp.formats.pack.framing import SIGNATURE, Catalogue, Header, index_bytes
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Record, image_record, image_sections, needed_model
from imgcomp.formats.pack.templates import TemplateWriter


class PackWriter:
    """Takes one record for each name, in order.

    `unused_models` holds the ids of the catalogue's models that no record has needed so far.
    """

    def __init__(
        self, write: Callable[[Buffer], object], catalogue: Catalogue, records: int
    ) -> None:
        self._write, self._model_id = write, catalogue.model_id
        write(front := catalogue.front(records))
        self._header = Header.read(ByteReader(memoryview(front)[len(SIGNATURE) :]))
        self.heads = array("Q")
        self.size = len(front)
        self._templates = TemplateWriter()
        self.unused_models = set(catalogue.models)

    def add(self, record: Record) -> None:
        if record.kind.is_image and record.model_id not in (None, self._model_id):
            record = image_record(image_sections(record), self._model_id)
        if record.kind.is_image and self.unused_models:
            self.unused_models.discard(needed_model(image_sections(record, self._model_id)) or "")
        record = self._templates.shared(record, len(self.heads))
        self.add_chunks(record.head, chunks_of(record.body))

    def copy(self, reader: PackReader, number: int) -> None:
        """Add another pack's record. If that is damaged, see `add_chunks`."""
        if reader.kind(number).is_image:
            self.add(reader.record(number))
        else:
            self.add_chunks(reader.heads[number], reader.body_chunks(number))

    def add_chunks(self, head: int, body: Iterable[Buffer]) -> None:
        """If `body` raises, nothing counts as added: cut the output back to `size`."""
        size = self.size
        for piece in framed(head, body, len(self.heads), size):
            self._write(piece)
            size += len(piece)
        self.heads.append(head)
        self.size = size

    def finish(self) -> None:
        assert len(self.heads) == self._header.records
        self._write(index := index_bytes(self._header, self.heads, self.size))
        self.size += len(index)


def open_for_growth(path: str) -> PackReader:
    """A pack whose records are to be copied into the one that replaces it."""
    try:
        reader = PackReader(path)
        is_whole = all(reader.offsets) and reader.names is not None
    except (Error, OSError) as error:
        raise OutputError(f"cannot add to {path}: {error}") from error
    if not (is_whole and reader.knows_model_id):  # a closer search may yet find what is lost
        raise OutputError(f"{path} is damaged; run `imgcomp repair` on it first")
    return reader


def gather_models(
    earlier: PackReader | None, model: Model | None, sources: Sequence[PackReader] = ()
) -> tuple[str, dict[str, Buffer]]:
    """The main model's id, and every model file that a new pack's records might need.

    They come from the pack that it replaces, the encoder, and the packs whose members it takes.
    """
    models: dict[str, Buffer] = {}
    if model is not None and not is_builtin(model.id):
        models[model.id] = model.to_bytes()
    for reader in filter(None, [earlier, *sources]):
        for model_id in reader.catalogue.models.keys() - models.keys():
            reader.model_named(model_id)  # raises if it is damaged
            models[model_id] = reader.catalogue.models[model_id]
    if earlier is not None and earlier.catalogue.model_id in models:
        return earlier.catalogue.model_id, models
    if model is not None:
        return model.id, models
    return (sources[0].catalogue.model_id if sources else DEFAULT_ID), models
