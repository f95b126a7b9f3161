"""The job of `decode`, and its plan."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import BinaryIO, NamedTuple

from imgcomp.api.container import Contents
from imgcomp.api.model_files import ModelFinder
from imgcomp.batch.outputs.writer import Writer, copy_file
from imgcomp.batch.plan import choose_place, each_task, find_rivals, refuse_collisions
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Place, Task, Tasks
from imgcomp.batch.workers.resources import Reserve
from imgcomp.errors import Error, OptionError, OutputError
from imgcomp.formats.container import Section
from imgcomp.formats.names import is_container_name, is_kept_model_name, without_container_suffix
from imgcomp.images import format_of_extension, open_image, write_image
from imgcomp.images.conversion import is_more_than_samples
from imgcomp.inputs.item import Input
from imgcomp.inputs.walk import Packs, Selection
from imgcomp.options import DEFAULT_MAX_PIXELS


@dataclass(frozen=True)
class DecodeSettings:
    finder: ModelFinder
    writer: Writer = field(default_factory=Writer)
    extension: str | None = None
    max_pixels: int = DEFAULT_MAX_PIXELS


class _Target(NamedTuple):
    path: str
    format: str | None  # None: the stored file as it is


def asked_extension(format_flag: str | None, output: str | None, place: Place) -> str | None:
    """Check `--format`, and return it as an extension."""
    if format_flag is None:
        return None
    extension = "." + format_flag.lower().removeprefix(".")
    if (asked := format_of_extension(extension)) is None:
        raise OptionError(f"--format {format_flag} is not a known image format")
    named = format_of_extension(PurePath(output or "").suffix) if place is Place.FILE else None
    if named not in (None, asked):
        raise OptionError(f"--format {format_flag} contradicts the extension of {output}")
    return extension


def plan_decoding(selection: Selection, output: str | None, extension: str | None) -> Tasks:
    """Opens only the containers whose names could clash."""

    def final_output(task: Task) -> str:
        if not _is_container(task.input):
            return task.output
        try:
            return _target(task, Contents.of(task.input), extension).path
        except (Error, OSError):  # its job will report that
            return task.input.path

    place = choose_place(selection, output)
    tasks = Tasks(
        task
        for task in each_task(selection, output, place, without_container_suffix, packs=Packs.ALL)
        if not task.input.is_file
        or task.input.member is not None
        or _is_container(task.input)
        or (task.carries and not is_kept_model_name(task.input.path))
    )
    refuse_collisions(find_rivals(tasks), final_output)
    return tasks


def decode_file(task: Task, settings: DecodeSettings, reserve: Reserve) -> Report:
    item, writer = task.input, settings.writer
    if not _is_container(item):
        return copy_file(task, writer)
    contents = Contents.of(item)
    target = _target(task, contents, settings.extension)
    report = contents.report(item.path)
    report.output, report.container_bytes = target.path, contents.size
    report.source_bytes = contents.size
    if target.format == "npy" and (found := contents.description) and is_more_than_samples(found):
        report.reason = "the array holds the bare samples, without their orientation or colours"

    def write(file: BinaryIO) -> None:
        with reserve(contents.working_bytes) as threads:
            _write(file, item, contents, target.format, settings, threads)
        report.bytes = file.seek(0, 2)

    if writer.has_written(target.path, write):
        report.status, report.reason = Status.SKIPPED, "already decoded"
    else:
        with writer.stage(report, item) as file:
            write(file)
    return report


def _is_container(item: Input) -> bool:
    if item.member is not None:
        return item.member.is_image
    return item.folder is None or is_container_name(item.path)


def _target(task: Task, contents: Contents, extension: str | None) -> _Target:
    description, layout = contents.description, contents.layout
    if layout is None and description is None:
        return _Target(task.output, None)
    own_name = contents.fingerprint is not None and contents.fingerprint.own_name
    suffix = PurePath(task.output).suffix
    if extension is None and task.place is Place.FILE and suffix:
        if format_of_extension(suffix) is not None:
            extension = suffix
        elif not own_name:
            raise OutputError(f"{suffix} is not a known image format; pick one with --format")
    is_restored = description is not None and (layout is None or description.lossless_format)
    keeps_name = own_name and is_restored and extension is None
    extension = extension or contents.extension
    format = format_of_extension(extension)
    fits = keeps_name or format_of_extension(suffix) == format
    is_as_stored = layout is None and description is not None and format == description.format
    return _Target(
        task.output if fits else task.output_with(extension), None if is_as_stored else format
    )


def _write(
    file: BinaryIO,
    item: Input,
    contents: Contents,
    format: str | None,
    settings: DecodeSettings,
    threads: int,
) -> None:
    if format is None:
        file.write(contents.sections[Section.STORED])
    elif contents.layout is not None:
        model = contents.find_model(settings.finder, item)
        pages = contents.pages(model, threads, settings.max_pixels)
        write_image(file, pages, contents.layout, contents.description, format, threads)
    else:
        stored = bytes(contents.sections[Section.STORED])
        with open_image(stored, max_pixels=settings.max_pixels) as image:
            if image.unkeepable is not None or image.layout is None:
                raise OutputError(f"it can only come back in its own format: {image.unkeepable}")
            write_image(file, image.pages(), image.layout, image.description, format, threads)
