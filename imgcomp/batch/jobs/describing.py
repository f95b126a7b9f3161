"""The job of `info`."""

import numpy as np

from imgcomp.api.container import Container, Fidelity
from imgcomp.api.sources import open_container, source_in_part
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task
from imgcomp.formats import model as model_format
from imgcomp.formats.blobs import IN_MEMORY_BYTES
from imgcomp.formats.container import Section
from imgcomp.formats.model import read_model
from imgcomp.formats.names import is_container_name, is_model_name, is_pack_name
from imgcomp.formats.pack.frames import KIND_MASK
from imgcomp.formats.pack.reader import PackReader
from imgcomp.formats.pack.records import Kind
from imgcomp.inputs.item import Input
from imgcomp.threads import Reserve


def describe_task(task: Task, settings: None, reserve: Reserve) -> Report | None:
    item = task.input
    if item.member is not None:
        if item.member.is_image:
            return _describe_container(item.path, open_container(item, in_part=True), "in the pack")
        return Report(
            item.path,
            Status.COPIED,
            fidelity=Fidelity.BYTES,
            bytes=item.size,
            details={"type": "file"},
        )
    if is_pack_name(item.path):
        return _describe_pack(item)
    if item.folder is not None and not (is_container_name(item.path) or is_model_name(item.path)):
        return None
    with reserve(min(item.size, IN_MEMORY_BYTES)):
        data = source_in_part(item)
        if bytes(data[: len(model_format.MAGIC)]) == model_format.MAGIC or is_model_name(item.path):
            return _describe_model(item.path, bytes(data))
        return _describe_container(item.path, Container.from_bytes(data, in_part=True))


def _describe_pack(item: Input) -> Report:
    reader = PackReader(item.location)
    kinds = np.bincount((np.asarray(reader.heads) & KIND_MASK).astype(int), minlength=len(Kind))
    lost = int(np.count_nonzero(np.asarray(reader.offsets) == 0))
    report = Report(item.path, model=reader.catalogue.model_id, bytes=reader.size)
    if reader.faults:
        report.status = Status.ERROR if lost else Status.OK
        report.reason = "; ".join(
            [*reader.faults, *[f"{lost:,} of its files are lost"] * bool(lost)]
        )
    report.details = {
        "type": "pack",
        "images": int(kinds[Kind.STORED :].sum()),
        "other_files": int(kinds[Kind.FILE] + kinds[Kind.DEFLATED]),
        "duplicates": int(np.count_nonzero(np.arange(reader.header.records) != reader.owners)),
        "missing_files": int(kinds[Kind.ABSENT]),
        "model_place": "built-in" if reader.model is None else "in the pack",
        "method": reader.model and reader.model.method,
    }
    return report


def _describe_model(path: str, data: bytes) -> Report:
    model = read_model(data)
    details = {"type": "model", "method": model.method, "notes": model.notes}
    return Report(path, model=model.id, bytes=len(data), details=details)


def _describe_container(path: str, container: Container, models_place: str = "separate") -> Report:
    report = Report.of(path, container)
    place = method = None
    if Section.MODEL in container.sections:
        place, method = "embedded", read_model(bytes(container.sections[Section.MODEL])).method
    elif container.model_id is not None:
        place = "built-in" if container.names_builtin else models_place
    grid = container.layout and container.tiles.head.grid
    report.details = {
        "type": "container",
        "samples": container.layout and container.layout.dtype.name,
        "shape": container.layout and list(container.layout.shape),
        "axes": container.layout and container.layout.axes,
        "error_bound": container.error_bound,
        "source_format": (outline := container.outline) and outline.format,
        "model_place": place,
        "method": method,
        "chunks": grid.chunks if grid and grid.tile_count > 1 else None,
    }
    report.reason = container.losses
    return report
