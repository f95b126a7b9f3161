"""The job of `info`."""

from imgcomp.batch.contents import Contents
from imgcomp.batch.names import is_container_name, is_model_name
from imgcomp.batch.plan import Task
from imgcomp.batch.report import Report
from imgcomp.batch.resources import Reserve
from imgcomp.codec.builtin import is_builtin
from imgcomp.formats import model as model_format
from imgcomp.formats.container import Section
from imgcomp.formats.model import read_model


def describe_file(task: Task, settings: None, reserve: Reserve) -> Report | None:
    item = task.input
    if item.folder is not None and not (is_container_name(item.path) or is_model_name(item.path)):
        return None
    with reserve(item.size):
        data = item.read()
        if data.startswith(model_format.MAGIC) or is_model_name(item.path):
            return _describe_model(item.path, data)
        return _describe_container(item.path, Contents(data))


def _describe_model(path: str, data: bytes) -> Report:
    model = read_model(data)
    details = {"type": "model", "method": model.method, "notes": model.notes}
    return Report(path, model=model.id, bytes=len(data), details=details)


def _describe_container(path: str, contents: Contents) -> Report:
    report = contents.report(path)
    place = method = None
    if Section.MODEL in contents.sections:
        place, method = "embedded", read_model(contents.sections[Section.MODEL]).method
    elif contents.model_id is not None:
        place = "built-in" if is_builtin(contents.model_id) else "separate"
    report.details = {
        "type": "container",
        "samples": contents.layout and contents.layout.dtype.name,
        "source_format": contents.description and contents.description.format,
        "model_place": place,
        "method": method,
    }
    return report
