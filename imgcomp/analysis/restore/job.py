"""The job of `restore`, and its plan."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import PurePath

import numpy as np

from imgcomp.analysis.restore.denoisers import Denoiser
from imgcomp.analysis.restore.masks import Mask
from imgcomp.analysis.restore.pages import restore_page
from imgcomp.batch.inputs import Selection
from imgcomp.batch.outputs import Writer
from imgcomp.batch.plan import find_rivals, plan_tasks, refuse_collisions
from imgcomp.batch.report import Report
from imgcomp.batch.resources import Reserve
from imgcomp.batch.sources import open_input
from imgcomp.batch.tasks import Place, Task
from imgcomp.errors import Error, ImageError, OutputError
from imgcomp.formats.layout import Layout
from imgcomp.images import (
    SourceImage,
    default_extension,
    format_of_extension,
    is_image_name,
    write_image,
)


@dataclass(frozen=True)
class RestoreSettings:
    denoiser: Denoiser
    model_id: str
    mask: Mask | None
    noise: float | None  # None: measure it on each page
    extension: str | None
    writer: Writer
    max_pixels: int


def plan_restoring(
    selection: Selection, output: str, extension: str | None, max_pixels: int
) -> list[Task]:
    """Opens only the images whose names could clash."""

    def final_output(task: Task) -> str:
        try:
            with open_input(task.input, max_pixels) as image:
                return _target(task, image.expanded(), extension)[0]
        except (Error, OSError):  # its job will report that
            return task.input.path

    tasks = [
        task
        for task in plan_tasks(selection, output)
        if not task.input.is_file or task.input.folder is None or is_image_name(task.input.path)
    ]
    refuse_collisions(find_rivals(tasks), final_output)
    return tasks


def restore_file(task: Task, settings: RestoreSettings, reserve: Reserve) -> Report:
    item, noises, filled = task.input, [], []
    with open_input(item, settings.max_pixels) as source:
        image = source.expanded()
        layout, (path, format) = _layout(image), _target(task, image, settings.extension)
        masks = repeat(None) if settings.mask is None else settings.mask.holes_for(layout)

        def restored(threads: int) -> Iterator[np.ndarray]:
            for page, holes in zip(image.pages(), masks, strict=False):
                result, noise = restore_page(
                    settings.denoiser, page, image.channels, holes, settings.noise, threads
                )
                noises.append(noise)
                filled.append(0 if holes is None else int(np.count_nonzero(holes)))
                yield result

        report = Report(item.path, output=path, model=settings.model_id, source_bytes=item.size)
        with (
            reserve(layout.raw_bytes // layout.pages) as threads,
            settings.writer.open(path, item) as file,
        ):
            write_image(file, restored(threads), layout, image.description, format)
            report.bytes = file.seek(0, 2)
    report.set_layout(layout)
    if image.unkeepable:
        report.reason = f"only its pixels and usual metadata were kept: {image.unkeepable}"
    report.details = {"noise": round(float(np.mean(noises)), 2), "filled": sum(filled)}
    return report


def _layout(image: SourceImage) -> Layout:
    if image.layout is None or image.layout.pages != image.page_count:
        raise ImageError(f"cannot restore this image: {image.unkeepable}")
    return image.layout


def _target(task: Task, image: SourceImage, extension: str | None) -> tuple[str, str]:
    """The output's path and format. Unless asked, a lossy format is not written again."""
    suffix = PurePath(task.output).suffix
    if extension is None and task.place is Place.FILE and suffix:
        extension = suffix
    extension = extension or default_extension(image.description, _layout(image))
    if (format := format_of_extension(extension)) is None:
        raise OutputError(f"{suffix} is not a known image format; pick one with --format")
    fits = format_of_extension(suffix) == format
    return task.output if fits else task.output_with(extension), format
