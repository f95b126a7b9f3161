"""The job of `decode`, and its plan."""

import io
from dataclasses import dataclass, field
from typing import BinaryIO

from imgcomp.api.container import Container, Decoding, Fidelity
from imgcomp.api.excerpts import excerpt_extension, write_excerpt
from imgcomp.api.model_files import ModelFinder
from imgcomp.api.small_images import Lookalikes
from imgcomp.api.sources import open_container, sections_of
from imgcomp.batch.outputs.writer import Writer, copy_file
from imgcomp.batch.plan import (
    choose_place,
    each_task,
    find_rivals,
    refuse_collisions,
    with_failures,
)
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Place, Task, Tasks
from imgcomp.batch.workers.job import Steps
from imgcomp.errors import Error, OptionError, OutputError
from imgcomp.formats.names import is_container_name, is_reserved_name, without_container_suffix
from imgcomp.images import format_of_extension
from imgcomp.images.conversion import is_more_than_samples
from imgcomp.images.extensions import extension_of
from imgcomp.inputs.item import Input
from imgcomp.inputs.walk import Packs, Selection
from imgcomp.options import DEFAULT_MAX_PIXELS, Excerpt
from imgcomp.threads import Reserve

_LOSSY_FORMATS = ("jpeg", "avif")
_RENAMED = "it was renamed, since its name shows no format that can hold its pixels"
_BARE_ARRAY = "the array holds the bare samples, without their orientation or colours"


@dataclass(frozen=True)
class DecodeSettings:
    finder: ModelFinder
    writer: Writer = field(default_factory=Writer)
    extension: str | None = None
    max_pixels: int = DEFAULT_MAX_PIXELS
    excerpt: Excerpt = field(default_factory=Excerpt)
    keeps_names: bool = False
    lookalikes: Lookalikes = field(default_factory=Lookalikes)


def asked_extension(format_flag: str | None, output: str | None, place: Place) -> str | None:
    """Check `--format`, and return it as an extension."""
    if format_flag is None:
        return None
    extension = "." + format_flag.lower().removeprefix(".")
    if (asked := format_of_extension(extension)) is None:
        raise OptionError(f"--format {format_flag} is not a known image format")
    named = format_of_extension(extension_of(output or "")) if place is Place.FILE else None
    if named not in (None, asked):
        raise OptionError(f"--format {format_flag} contradicts the extension of {output}")
    return extension


def plan_decoding(
    selection: Selection, output: str | None, settings: DecodeSettings, *, asks_disk: bool = True
) -> Tasks:
    """Opens only the containers whose names could clash. Excerpts go without the other files."""

    def final_output(task: Task) -> str:
        if not _is_container(task.input):
            return task.output
        try:
            return _target(task, open_container(task.input, in_part=True), settings)[0]
        except (Error, OSError):  # its job will report that
            return task.input.path

    def is_carried(task: Task) -> bool:
        is_member = task.input.member is not None
        return is_member or (task.carries and not is_reserved_name(task.input.path))

    place = choose_place(selection, output, Place.ARCHIVE)
    if settings.excerpt and place is Place.BESIDE:
        raise OptionError("--page and --region need -o, or a part would take its whole's name")
    tasks = Tasks(
        task
        for task in each_task(selection, output, place, without_container_suffix, packs=Packs.ALL)
        if not task.input.is_file
        or _is_container(task.input)
        or (is_carried(task) and not settings.excerpt)
    )
    failed = refuse_collisions(find_rivals(tasks), final_output, asks_disk=asks_disk)
    return with_failures(tasks, failed)


def decode_task(task: Task, settings: DecodeSettings, reserve: Reserve) -> Steps:
    item, writer = task.input, settings.writer
    if not _is_container(item):
        return copy_file(task, writer)
    sections, size = sections_of(item, in_part=bool(excerpt := settings.excerpt))
    container, page = settings.lookalikes.decode(sections) or (Container(sections, size), None)
    if page is not None:
        yield
    output, format = _target(task, container, settings)
    report = Report.of(item.path, container)
    report.reason = container.losses
    report.output, report.is_renamed = output, output != task.output
    if settings.keeps_names and report.is_renamed:
        report.reason = report.reason or _RENAMED
    report.source_bytes = report.container_bytes = size
    if excerpt or format not in (None, format_of_extension(container.extension)):
        is_lossy = format in _LOSSY_FORMATS or report.fidelity is Fidelity.LOSSY
        report.fidelity = Fidelity.LOSSY if is_lossy else Fidelity.SAMPLES
        report.max_error = None if is_lossy else 0
    if page is not None:
        container.write_pages(small_file := io.BytesIO(), [page], Decoding(), format)
        yield

    def write(file: BinaryIO) -> None:
        how = Decoding()
        if page is not None:
            file.write(small_file.getvalue())
        else:
            with reserve(container.working_bytes) as threads:
                how = Decoding(settings.finder.find(container, item), threads, settings.max_pixels)
                if excerpt:
                    report.set_layout(write_excerpt(file, container, excerpt, how, format))
                else:
                    container.write(file, how, format)
                    settings.lookalikes.learn(container, how)
        if format == "npy" and is_more_than_samples(container.metadata(how)):
            report.reason = report.reason or _BARE_ARRAY
        report.bytes = file.seek(0, 2)

    writer.stage_unless_done(report, item, write, "already decoded")
    return report


def _is_container(item: Input) -> bool:
    if item.member is not None:
        return item.member.is_image
    return item.folder is None or is_container_name(item.path)


def _target(task: Task, container: Container, settings: DecodeSettings) -> tuple[str, str | None]:
    """The output's path, and its format if one is asked for."""
    if container.outline is None:
        return task.output, None
    extension, suffix = settings.extension, extension_of(task.output)
    if extension is None and task.place is Place.FILE and suffix:
        if format_of_extension(suffix) is not None:
            extension = suffix
        elif not (container.fingerprint and container.fingerprint.own_name):
            raise OutputError(f"{suffix} is not a known image format; pick one with --format")
    if extension is None and settings.keeps_names and container.added_extension(task.output):
        extension = suffix if container.own_format(task.output) else None
    if extension is None and settings.excerpt:
        extension = excerpt_extension(container, settings.excerpt)
    if extension is None:
        return task.output_with(container.added_extension(task.output)), None
    format = format_of_extension(extension)
    return task.output_with("" if format_of_extension(suffix) == format else extension), format
