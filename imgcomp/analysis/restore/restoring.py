"""Plan the outputs of `restore`, and restore each file."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import PurePath
from typing import BinaryIO, NamedTuple

import numpy as np

from imgcomp.analysis.arguments import find_named, open_named
from imgcomp.analysis.restore.denoisers import Denoiser, new_denoiser
from imgcomp.analysis.restore.hole_mask import Mask, read_mask
from imgcomp.analysis.restore.one_page import restore_page
from imgcomp.analysis.running import OnReport, Runner
from imgcomp.analysis.viewing import page_bytes
from imgcomp.api.sources import is_image, open_input
from imgcomp.batch.outputs.writer import Writer, prepare_writer, remove_leftovers
from imgcomp.batch.plan import find_rivals, plan_tasks, refuse_collisions
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Place, Task
from imgcomp.errors import Error, ImageError, OutputError
from imgcomp.formats.layout import PICTURE_TYPES, Layout
from imgcomp.formats.model import load_model
from imgcomp.formats.names import DECODED_SUFFIXES
from imgcomp.images import (
    SourceImage,
    default_extension,
    format_of_extension,
    write_image,
)
from imgcomp.inputs.walk import Selection
from imgcomp.threads import Reserve


class RestoreOptions(NamedTuple):
    model_path: str
    mask_path: str | None
    noise: float | None
    extension: str | None
    force: bool
    resume: bool
    max_pixels: int


@dataclass(frozen=True)
class RestoreSettings:
    denoiser: Denoiser
    model_id: str
    mask: Mask | None
    noise: float | None  # None: measure it on each page
    extension: str | None
    writer: Writer
    max_pixels: int


def restore_images(
    selection: Selection, output: str, options: RestoreOptions, runner: Runner, on_report: OnReport
) -> None:
    model_path, mask, sigma, extension, force, resume, max_pixels = options
    model = load_model(model_path)
    denoiser, holes = new_denoiser(model), None
    tasks = _plan(selection, output, extension, max_pixels)
    suffixes = [extension] if extension else DECODED_SUFFIXES
    writer = prepare_writer(tasks, suffixes, force=force, resume=resume, model=model_path)
    if mask is not None:
        with open_named("mask", named := find_named("mask", mask), max_pixels) as image:
            holes = read_mask(image)
        writer.protected.add(named.identity)
    settings = RestoreSettings(denoiser, model.id, holes, sigma, extension, writer, max_pixels)
    runner.run("Restoring", restore_file, tasks, settings, on_report, publish=writer.publish)
    if runner.scheduler is not None:  # a worker may have died
        remove_leftovers(tasks, suffixes)


def _plan(selection: Selection, output: str, extension: str | None, max_pixels: int) -> list[Task]:
    """Opens only the images whose names could clash."""

    def final_output(task: Task) -> str:
        try:
            with open_input(task.input, max_pixels) as image:
                return _target(task, image.expanded(), extension)[0]
        except (Error, OSError):  # its job will report that
            return task.input.path

    planned = plan_tasks(selection, output)
    tasks = [task for task in planned if not task.input.is_file or is_image(task.input)]
    refuse_collisions(find_rivals(tasks), final_output)
    return tasks


def restore_file(task: Task, settings: RestoreSettings, reserve: Reserve) -> Report:
    item, writer = task.input, settings.writer
    with open_input(item, settings.max_pixels) as source:
        image = source.expanded()
        layout, (path, format) = _layout(image), _target(task, image, settings.extension)
        report = Report(item.path, output=path, model=settings.model_id, source_bytes=item.size)
        report.set_layout(layout)
        if image.unkeepable:
            report.reason = f"only its pixels and usual metadata were kept: {image.unkeepable}"

        def write(file: BinaryIO) -> None:
            with reserve(page_bytes(image)) as threads:
                pages = _restored(image, settings, threads, report)
                write_image(file, pages, layout, image.description, format, threads)
            report.bytes = file.seek(0, 2)

        writer.stage_unless_done(report, item, write, "already restored")
    return report


def _restored(
    image: SourceImage, settings: RestoreSettings, threads: int, report: Report
) -> Iterator[np.ndarray]:
    """The pages. The report's details cover all so far."""
    masks = repeat(None) if settings.mask is None else settings.mask.holes_for(_layout(image))
    noise_sum, filled = 0.0, 0
    for count, (page, holes) in enumerate(zip(image.pages(), masks, strict=False), 1):
        result, noise = restore_page(
            settings.denoiser, page, image.channels, holes, settings.noise, threads
        )
        noise_sum += noise
        filled += 0 if holes is None else int(np.count_nonzero(holes))
        report.details = {"noise": round(noise_sum / count, 2), "filled": filled}
        yield result


def _layout(image: SourceImage) -> Layout:
    if image.layout is None or image.layout.pages != image.page_count:
        raise ImageError(f"cannot restore this image: {image.unkeepable}")
    if image.dtype not in PICTURE_TYPES:
        raise ImageError(f"only uint8, uint16 and int16 can be restored, not {image.dtype}")
    return image.layout


def _target(task: Task, image: SourceImage, extension: str | None) -> tuple[str, str]:
    """The output's path and format. Unless asked, a lossy format is not written again."""
    suffix = PurePath(task.output).suffix
    if extension is None and task.place is Place.FILE and suffix:
        extension = suffix
    extension = extension or default_extension(image.description, _layout(image))
    if (format := format_of_extension(extension)) is None:
        raise OutputError(f"{suffix} is not a known image format; pick one with `format`")
    fits = format_of_extension(suffix) == format
    return task.output if fits else task.output_with(extension), format
