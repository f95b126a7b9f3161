"""Copy what is intact in a pack to a sound one."""

import os
from collections.abc import Generator

from imgcomp.api.container import Container, Decoding
from imgcomp.batch.outputs.writer import Writer
from imgcomp.batch.report import Report, Status
from imgcomp.errors import DamagedFileError, DamagedModelError, WrongModelError
from imgcomp.formats.builtin import is_builtin
from imgcomp.formats.model import Model
from imgcomp.formats.pack.framing import Catalogue
from imgcomp.formats.pack.names import pack_names
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, Record, framed_size, image_sections
from imgcomp.formats.pack.writer import PackWriter
from imgcomp.inputs.item import Input


def repair_pack(
    reader: PackReader, pack: Input, output: str, model: Model | None, rules: Writer
) -> Generator[Report | None, None, None]:
    """A result for each record. A damaged one is left out, and `encode --resume` can add it."""
    catalogue = _sound_catalogue(reader, model)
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
                writer.add_chunks(head, reader.body_chunks(number))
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
    catalogue = reader.catalogue
    if not reader.knows_model_id and not is_builtin(catalogue.model_id):
        if given is None:
            raise DamagedModelError("the pack's model is damaged; give another copy with -m")
        catalogue = catalogue._replace(model_id=_checked_id(reader, given))
    elif given is not None and given.id != catalogue.model_id:
        raise WrongModelError(f"the pack needs the model {catalogue.model_id}, not {given.id}")
    model = None if is_builtin(catalogue.model_id) else given or reader.model
    return catalogue._replace(model_file=b"" if model is None else model.to_bytes())


def _checked_id(reader: PackReader, given: Model) -> str:
    """The pack's own id may be damaged too, so see whether the model decodes one of its images."""
    for number in range(reader.header.records):
        if reader.kind(number) is Kind.CODED and reader.is_intact(number):
            container = Container(image_sections(reader.record(number), given.id))
            if container.model_id is not None:
                try:
                    container.array(Decoding(given))
                except DamagedFileError as error:
                    raise WrongModelError(f"{given.id} is not the pack's model") from error
                break
    return given.id
