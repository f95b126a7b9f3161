"""Copy what is intact in a pack to a sound one."""

from collections.abc import Generator

from imgcomp.batch.inputs import Input
from imgcomp.batch.outputs import Writer
from imgcomp.batch.report import Report, Status
from imgcomp.errors import DamagedFileError, WrongModelError
from imgcomp.formats.model import Model
from imgcomp.formats.pack.names import pack_names
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind, Record, framed_size
from imgcomp.formats.pack.writer import PackWriter


def repair_pack(
    reader: PackReader, pack: Input, output: str, model: Model | None, rules: Writer
) -> Generator[Report | None, None, None]:
    """A result for each record. A damaged one is left out, and `encode --resume` can add it."""
    catalogue = reader.catalogue
    if model is not None and model.id != catalogue.model_id:
        raise WrongModelError(f"the pack needs the model {catalogue.model_id}, not {model.id}")
    if catalogue.model_file and (model := model or reader.model):
        catalogue = catalogue._replace(model_file=model.to_bytes())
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
