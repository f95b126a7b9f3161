"""A run of `repair`: copy what is intact in a pack or a container to a sound one."""

from collections.abc import Generator
from contextlib import suppress

from imgcomp.api.container import Container, Decoding
from imgcomp.api.repairing import repaired, repaired_container
from imgcomp.batch.outputs.writer import Writer
from imgcomp.batch.report import Report, Status
from imgcomp.errors import DamagedFileError, DamagedModelError, Error, OptionError, WrongModelError
from imgcomp.formats.blobs import Blob, chunks_of, open_blob
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.container import container_blob
from imgcomp.formats.locations import open_location
from imgcomp.formats.model import Model, load_model
from imgcomp.formats.names import (
    CONTAINER_SUFFIX,
    PACK_SUFFIX,
    is_container_name,
    is_pack_name,
    refuse_unsupported_output,
)
from imgcomp.formats.pack.frames import framed_size
from imgcomp.formats.pack.framing import MAGIC, Catalogue
from imgcomp.formats.pack.name_list import pack_names
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, Record, image_record, image_sections
from imgcomp.formats.pack.writer import PackWriter
from imgcomp.formats.spool import spooled, spooling_beside
from imgcomp.formats.urls import as_given, is_url, shown
from imgcomp.inputs.holder import Holder
from imgcomp.inputs.item import Input
from imgcomp.system import flush_to_disk


class RepairRun:
    """Making one only opens the file: `results` does the work."""

    def __init__(self, path: str, output: str, model_path: str | None) -> None:
        refuse_unsupported_output(output)
        holder = Holder.at(as_given(path))
        self._input = item = Input(shown(path), "", identity=holder.identity, access=holder.access)
        item.mtime_ns, self._output = holder.mtime_ns, output
        with spooling_beside(output):
            self._file = open_location(path)
            if is_url(holder.location):  # a search for intact parts makes many small reads
                self._file = spooled([self._file])
        is_pack = is_pack_name(item.path) or bytes(self._file[: len(MAGIC)]) == MAGIC
        if is_pack and not is_pack_name(output):
            raise OptionError(f"the name of a pack ends in {PACK_SUFFIX}, and {output} does not")
        if not is_pack and not is_container_name(output):
            raise OptionError(
                f"the name of a container ends in {CONTAINER_SUFFIX}, and {output} does not"
            )
        self._model = None if model_path is None else load_model(model_path)
        location = open_blob(self._file) if is_url(holder.location) else path
        self._reader = reader = PackReader(location, is_patient=True) if is_pack else None
        self.faults, self.count = (reader.faults, reader.header.records) if reader else ([], 1)

    def results(self, *, force: bool) -> Generator[Report | None, None, None]:
        rules = Writer(force, protected={self._input.identity})
        if self._reader is None:
            return _repair_container(self._input, self._file, self._output, self._model, rules)
        return _copy_intact(self._reader, self._input, self._output, self._model, rules)


def _repair_container(
    item: Input, source: Blob, output: str, model: Model | None, rules: Writer
) -> Generator[Report | None, None, None]:
    rules.check(output)
    with spooling_beside(output):
        container = repaired_container(source, model)
    with rules.open(output, item) as file:
        file.writelines(chunks_of(container_blob(container.sections)))
        report = Report(item.path, output=output, bytes=file.tell())
        flush_to_disk(file)  # the damaged file may be deleted next
    _note_losses(report, container)
    yield report


def _note_losses(report: Report, container: Container) -> None:
    if container.losses is not None:
        report.status, report.reason = Status.ERROR, container.losses
        report.details["missing"] = [
            {"page": box.pages.start, "pages": box.shape[0], "region": box.region}
            for box in container.tiles.missing_boxes()
        ]


def _copy_intact(
    reader: PackReader, pack: Input, output: str, model: Model | None, rules: Writer
) -> Generator[Report | None, None, None]:
    """A result for each record. A damaged one is left out, unless some of its tiles are intact."""
    catalogue = reader.catalogue = _sound_catalogue(reader, model)
    try:
        names = reader.names
    except DamagedFileError as error:
        yield Report(pack.path, Status.ERROR, f"{error}, so its files go by number")
        catalogue = catalogue._replace(packed_names=pack_names(names := reader.numbered_names()))
    with rules.open(output, pack) as file:
        writer = PackWriter(file.write, catalogue, len(names))
        for number, name in enumerate(names):
            report = Report(f"{pack.path}/{name}")
            try:
                writer.copy(reader, number)
                report.output, report.bytes = f"{output}/{name}", framed_size(writer.heads[-1])
            except DamagedFileError as error:
                file.truncate(file.seek(writer.size))
                with spooling_beside(output):
                    container = repaired(*reader.remains(number), model)
                if container is None:
                    writer.add(Record(Kind.ABSENT))
                    report.status, report.reason = Status.ERROR, str(error)
                else:
                    writer.add(record := image_record(container.sections))
                    report.output, report.bytes = f"{output}/{name}", framed_size(record.head)
                    _note_losses(report, container)
            yield (
                report
                if report.reason or not reader.offsets[number] or reader.kind(number) > Kind.FOLDER
                else None
            )
        writer.finish()
        flush_to_disk(file)  # the damaged pack may be deleted next


def _sound_catalogue(reader: PackReader, given: Model | None) -> Catalogue:
    model_id, models = reader.catalogue.model_id, dict(reader.catalogue.models)
    if not reader.knows_model_id and not is_builtin(model_id):
        if given is None:
            raise DamagedModelError("the pack's model is damaged; give another copy with -m")
        model_id = _checked_id(reader, given)
        # What is left of it may lie under any id.
        models = {name: file for name, file in models.items() if _is_intact(reader, name)}
    elif given is not None and given.id not in (model_id, *models):
        raise WrongModelError(f"the pack needs the model {model_id}, not {given.id}")
    if given is not None and not is_builtin(given.id):
        models[given.id] = given.to_bytes()
    for name in models.keys() - {given and given.id}:
        reader.model_named(name)  # raises if it is damaged
    return Catalogue(model_id, reader.catalogue.packed_names, reader.details.to_bytes(), models)


def _is_intact(reader: PackReader, model_id: str) -> bool:
    with suppress(Error):
        return reader.model_named(model_id) is not None
    return False


def _checked_id(reader: PackReader, given: Model) -> str:
    """The pack's own id may be damaged too, so see whether the model decodes one of its images."""
    for number in range(reader.header.records):
        if reader.kind(number).is_image and reader.is_intact(number):
            container = Container(image_sections(reader.record(number), given.id))
            if container.needs_model and container.model_id == given.id:
                try:
                    container.array(Decoding(given))
                except DamagedFileError as error:
                    raise WrongModelError(f"{given.id} is not the pack's model") from error
                break
    return given.id
