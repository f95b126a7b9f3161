"""Write a pack from front to back."""

from array import array
from collections.abc import Callable, Iterable, Sequence

from imgcomp.formats import blobs
from imgcomp.formats.blobs import chunks_of
from imgcomp.formats.builtin import DEFAULT_ID, is_builtin
from imgcomp.formats.fields import Buffer, ByteReader
from imgcomp.formats.model import Model
from imgcomp.formats.pack.duplicates import LEAST_LINKED_BYTES, Originals, RecordHash, link_head
from imgcomp.formats.pack.frames import KIND_BITS, framed
from imgcomp.formats.pack.framing import SIGNATURE, Catalogue, Header, index_bytes
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Record, image_record, image_sections, needed_model
from imgcomp.formats.pack.templates import TemplateWriter


class PackWriter:
    """Takes one record for each name, in order, and writes any that repeats another as a link.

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
        self._originals = Originals(records)
        self._long_heads: set[int] = set()
        self.unused_models = set(catalogue.models)

    def add(self, record: Record) -> None:
        if record.kind.is_image and record.model_id not in (None, self._model_id):
            record = image_record(image_sections(record), self._model_id)
        if record.kind.is_image and self.unused_models:
            self.unused_models.discard(needed_model(image_sections(record, self._model_id)) or "")
        if len(record.body) < LEAST_LINKED_BYTES:
            self._add_frame(record.head, chunks_of(record.body))
        elif not self._add_link(digest := RecordHash(record.head).digest(chunks_of(record.body))):
            shared = self._templates.shared(record, len(self.heads))
            self._add_frame(shared.head, chunks_of(shared.body))
            self._note_original(digest, record.head)

    def copy(self, reader: PackReader, number: int) -> None:
        """Add another pack's record. If that is damaged, see `add_stream`."""
        head = reader.heads[number]
        if reader.kind(number).is_image or head >> KIND_BITS <= blobs.IN_MEMORY_BYTES:
            self.add(reader.record(number))
        else:
            self.add_stream(head, lambda: reader.body_chunks(number))

    def add_stream(self, head: int, read: Callable[[], Iterable[Buffer]]) -> None:
        """A long body, which is read twice only if an earlier one is just as long.

        If reading raises, nothing counts as added: cut the output back to `size`.
        """
        if head not in self._long_heads or not self._add_link(RecordHash(head).digest(read())):
            written = RecordHash(head)
            self._add_frame(head, written.passing(read()))
            self._note_original(written.digest(), head)

    def _add_link(self, digest: bytes) -> bool:
        if (original := self._originals.find(digest)) is not None:
            self._add_frame(link_head(len(self.heads) - original), ())
        return original is not None

    def _note_original(self, digest: bytes, head: int) -> None:
        self._originals.add(digest, len(self.heads) - 1)
        if head >> KIND_BITS > blobs.IN_MEMORY_BYTES:
            self._long_heads.add(head)

    def _add_frame(self, head: int, body: Iterable[Buffer]) -> None:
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


def gather_models(
    earlier: PackReader | None,
    model: Model | None,
    builtin_id: str | None,
    sources: Sequence[PackReader] = (),
) -> tuple[str, dict[str, Buffer]]:
    """The main model's id, and every model file that a new pack's records might need.

    They come from the pack that it replaces, the encoder, and the packs whose members it takes.
    `builtin_id` is that of the built-in mixture that the encoder may use.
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
    others = [reader.catalogue.model_id for reader in filter(None, [*sources, earlier])]
    return builtin_id or (others[0] if others else DEFAULT_ID), models
