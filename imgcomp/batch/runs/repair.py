"""A run of `repair`: copy what is intact in a pack to a sound one."""

import os
from collections.abc import Generator
from contextlib import suppress

from imgcomp.api.container import Container, Decoding
from imgcomp.batch.outputs.writer import Writer
from imgcomp.batch.report import Report, Status
from imgcomp.errors import DamagedFileError, DamagedModelError, Error, OptionError, WrongModelError
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.frames import framed_size
from imgcomp.formats.model import Model, load_model
from imgcomp.formats.names import PACK_SUFFIX, is_pack_name, refuse_unsupported_output
from imgcomp.formats.pack.framing import Catalogue
from imgcomp.formats.pack.name_list import pack_names
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, Record, image_sections
from imgcomp.formats.pack.writer import PackWriter
from imgcomp.inputs.item import Input, identity
from imgcomp.permissions import access_of


class RepairRun:
    """Making one only opens the pack: `results` does the work."""

    def __init__(self, pack: str, output: str, model_path: str | None) -> None:
        refuse_unsupported_output(output)
        if not is_pack_name(output):
            raise OptionError(f"the name of a pack ends in {PACK_SUFFIX}, and {output} does not")
        self._pack, self._output = pack, output
        self._model = None if model_path is None else load_model(model_path)
        self.reader = PackReader(pack, is_patient=True)

    def results(self, *, force: bool) -> Generator[Report | None, None, None]:
        status = self.reader.status
        pack = Input(self._pack, "", access=access_of(self._pack), mtime_ns=status.st_mtime_ns)
        rules = Writer(force, protected={identity(status)})
        return _copy_intact(self.reader, pack, self._output, self._model, rules)


def _copy_intact(
    reader: PackReader, pack: Input, output: str, model: Model | None, rules: Writer
) -> Generator[Report | None, None, None]:
    """A result for each record. A damaged one is left out, and `encode --resume` can add it."""
    catalogue = reader.catalogue = _sound_catalogue(reader, model)
    try:
        names = reader.names
    except DamagedFileError as error:
        yield Report(pack.path, Status.ERROR, f"{error}, so its files go by number")
        catalogue = catalogue._replace(packed_names=pack_names(names := reader.numbered_names()))
    with rules.open(output, pack) as file:
        writer = PackWriter(file.write, catalogue, len(names))
        for number, name in enumerate(names):
            report, head = Report(f"{pack.path}/{name}"), reader.heads[number]
            try:
                writer.copy(reader, number)
                report.output, report.bytes = f"{output}/{name}", framed_size(head)
            except DamagedFileError as error:
                file.truncate(file.seek(writer.size))
                writer.add(Record(Kind.ABSENT))
                report.status, report.reason = Status.ERROR, str(error)
            yield report if report.reason or reader.kind(number) > Kind.FOLDER else None
        writer.finish()
        file.flush()
        os.fsync(file.fileno())  # the damaged pack may be deleted next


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
