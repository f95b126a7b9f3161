"""The job of `encode`, and its plan."""

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from imgcomp.batch.contents import Contents
from imgcomp.batch.fingerprint import Fingerprint
from imgcomp.batch.forms import ImageEncoder, Recipe, store
from imgcomp.batch.inputs import Selection
from imgcomp.batch.models import ModelKeeper
from imgcomp.batch.names import CONTAINER_SUFFIX, MAX_NAME_BYTES, base_name, is_reserved_name
from imgcomp.batch.outputs import Writer, copy_file, copy_report
from imgcomp.batch.plan import Task, find_rivals, plan_tasks, refuse_collisions
from imgcomp.batch.report import Report, Status
from imgcomp.batch.resources import Reserve
from imgcomp.errors import DamagedFileError, Error, ImageError, NewerFormatError
from imgcomp.images import SourceImage, format_of_extension, is_image_name, open_image


@dataclass(frozen=True)
class EncodeSettings:
    recipe: Recipe
    writer: Writer = field(default_factory=Writer)
    keeper: ModelKeeper | None = None
    dry_run: bool = False


def plan_encoding(selection: Selection, output: str | None) -> list[Task]:
    tasks = [  # beside the inputs, imgcomp's own files are an earlier run's outputs
        task
        for task in plan_tasks(selection, output)
        if task.carries or task.input.folder is None or not is_reserved_name(task.input.path)
    ]
    rivals = find_rivals(tasks)
    refuse_collisions(rivals, lambda task: task.output_with(CONTAINER_SUFFIX))
    suffixes = defaultdict(list)
    for task in rivals:
        stem, _, extension = task.output.rpartition(".")
        suffixes[stem].append(f".{extension}")
    for task in rivals:
        task.taken_suffixes = tuple(suffixes[task.output])
    return tasks


def encode_file(task: Task, settings: EncodeSettings, reserve: Reserve) -> Report | None:
    item, recipe = task.input, settings.recipe
    if item.folder is not None and is_reserved_name(item.path):
        return _write_container(task, settings, reserve, is_image=False)
    name_bytes = len(os.fsencode(base_name(task.output) + CONTAINER_SUFFIX))
    if task.carries and name_bytes > MAX_NAME_BYTES:
        is_defeated = is_image_name(item.path) and (recipe.strip or recipe.options.targets_size)
        if not is_defeated:
            return _carry(task, settings, f"its name is too long to take {CONTAINER_SUFFIX}")
    if item.folder is None or is_image_name(item.path):
        return _write_container(task, settings, reserve, is_image=True)
    if _is_unmarked_image(task, recipe):
        with suppress(ImageError):  # only its first bytes were an image's
            return _write_container(task, settings, reserve, is_image=True)
    return _carry(task, settings) if task.carries else None


def _is_unmarked_image(task: Task, recipe: Recipe) -> bool:
    """An image without an image's extension, but no TIFF: camera raw files and slides are TIFFs."""
    with suppress(Error), open_image(task.input.source, max_pixels=recipe.max_pixels) as image:
        return image.unkeepable is None and image.description.format != "tiff"
    return False


def _carry(task: Task, settings: EncodeSettings, reason: str | None = None) -> Report:
    return (
        copy_report(task, reason) if settings.dry_run else copy_file(task, settings.writer, reason)
    )


def _write_container(
    task: Task, settings: EncodeSettings, reserve: Reserve, *, is_image: bool
) -> Report:
    item, writer, keeper = task.input, settings.writer, settings.keeper
    output = task.output_with(CONTAINER_SUFFIX)
    fingerprint = settings.recipe.fingerprint(item)
    report = _finished_report(task, output, fingerprint) if writer.can_resume(output) else None
    data = None
    if report is None:
        if not settings.dry_run:
            writer.check(output)
        encode = _encode_image if is_image else _wrap
        data, report = encode(task, settings.recipe, fingerprint, reserve)
    report.output, report.source_bytes = output, item.size
    if keeper is not None:
        report.kept_model = str(keeper.path_in(task.output_folder))
        if not settings.dry_run:
            keeper.keep_in(task.output_folder)  # first, so that no crash leaves a file without it
    if data is not None and not settings.dry_run:
        with writer.open(output, item) as file:
            file.write(data)
    return report


def _finished_report(task: Task, output: str, fingerprint: Fingerprint) -> Report | None:
    with suppress(DamagedFileError, NewerFormatError):
        contents = Contents(Path(output).read_bytes())
        if fingerprint.is_same_work(contents.fingerprint):
            report = contents.report(task.input.path)
            report.status, report.reason = Status.SKIPPED, "already encoded"
            return report
    return None


def _encode_image(
    task: Task, recipe: Recipe, fingerprint: Fingerprint, reserve: Reserve
) -> tuple[bytes, Report]:
    item = task.input
    with (
        open_image(item.source, max_pixels=recipe.max_pixels, strip=recipe.strip) as image,
        reserve(max(_page_bytes(image), item.size)) as threads,
    ):
        named_format = format_of_extension(PurePath(item.path).suffix)
        own_name = item.data is None and named_format != image.description.format
        fingerprint = fingerprint._replace(own_name=own_name)
        return ImageEncoder(task, image, recipe, fingerprint, threads).encode()


def _wrap(
    task: Task, recipe: Recipe, fingerprint: Fingerprint, reserve: Reserve
) -> tuple[bytes, Report]:
    """Put a container around a carried file that decoding would otherwise take for its own."""
    with reserve(task.input.size):
        data = store(task.input, fingerprint._replace(own_name=True))
    reason = "its name is that of one of imgcomp's own files"
    return data, Report(task.input.path, Status.STORED, reason, bytes=len(data), max_error=0)


def _page_bytes(image: SourceImage) -> int:
    return image.layout.raw_bytes // image.layout.pages if image.layout else 0
