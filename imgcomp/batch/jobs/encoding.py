"""The job of `encode`, and its plan."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from imgcomp.api.container import Contents
from imgcomp.api.fingerprint import Fingerprint
from imgcomp.api.forms import ImageEncoder, Recipe, store
from imgcomp.api.model_files import ModelKeeper
from imgcomp.api.sources import is_image, unpacked
from imgcomp.batch.outputs.writer import Writer, copy_file, copy_report
from imgcomp.batch.plan import choose_place, each_task, find_rivals, refuse_collisions
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Place, Task, Tasks
from imgcomp.batch.workers.resources import Reserve
from imgcomp.errors import DamagedFileError, Error, ImageError, NewerFormatError, OptionError
from imgcomp.formats.container import Sections
from imgcomp.formats.names import CONTAINER_SUFFIX, MAX_NAME_BYTES, base_name, is_reserved_name
from imgcomp.formats.pack.records import MOST_DEFLATED, file_record, framed_size, image_record
from imgcomp.images import SourceImage, format_of_extension, open_image
from imgcomp.images.names import extension_of
from imgcomp.inputs.walk import Selection

_ALREADY_ENCODED = "already encoded"


@dataclass(frozen=True)
class EncodeSettings:
    recipe: Recipe
    writer: Writer = field(default_factory=Writer)
    keeper: ModelKeeper | None = None
    dry_run: bool = False


def plan_encoding(
    selection: Selection, output: str | None, lossless_for: Sequence[str] = ()
) -> Tasks:
    def planned() -> Iterator[Task]:
        for task in each_task(selection, output, choose_place(selection, output, may_pack=True)):
            item = task.input
            if item.member is not None and output is None:
                raise OptionError("encoding a pack's images again needs -o")
            # Beside the inputs, imgcomp's own files are an earlier run's outputs.
            if task.carries or item.folder is None or not is_reserved_name(item.path):
                task.stays_exact = bool(lossless_for) and item.matches(lossless_for)
                yield task

    rivals = find_rivals(tasks := Tasks(planned()))
    refuse_collisions(
        rivals,
        lambda task: (
            f"{output}/{task.output}"
            if task.place is Place.PACK
            else task.output_with(CONTAINER_SUFFIX)
        ),
    )
    taken: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for task in rivals:
        stem, _, extension = task.output.rpartition(".")
        taken[stem] += (f".{extension}",)
    if rivals:
        return Tasks(replace(task, taken_suffixes=taken.get(task.output, ())) for task in tasks)
    return tasks


def encode_file(task: Task, settings: EncodeSettings, reserve: Reserve) -> Report | None:
    item, recipe = task.input, settings.recipe
    if item.folder is not None and is_reserved_name(item.path):
        if task.place is Place.PACK:
            return _carry(task, settings)
        return _write_container(task, settings, reserve, is_image=False)
    looks_like_image = is_image(item)
    if item.member is not None:
        task = replace(task, input=unpacked(item, recipe.max_pixels))
    name_bytes = len(os.fsencode(base_name(task.output) + CONTAINER_SUFFIX))
    if task.carries and name_bytes > MAX_NAME_BYTES:
        is_defeated = looks_like_image and (recipe.strip or recipe.options.targets_size)
        if not is_defeated:
            return _carry(task, settings, f"its name is too long to take {CONTAINER_SUFFIX}")
    if looks_like_image:
        return _write_container(task, settings, reserve, is_image=True)
    if item.member is None and _is_unmarked_image(task, recipe):
        with suppress(ImageError):  # only its first bytes were an image's
            return _write_container(task, settings, reserve, is_image=True)
    return _carry(task, settings) if task.carries else None


def _is_unmarked_image(task: Task, recipe: Recipe) -> bool:
    """An image without an image's extension, but no TIFF: camera raw files and slides are TIFFs."""
    with suppress(Error), open_image(task.input.source, max_pixels=recipe.max_pixels) as image:
        return image.unkeepable is None and image.description.format != "tiff"
    return False


def _carry(task: Task, settings: EncodeSettings, reason: str | None = None) -> Report:
    if task.place is not Place.PACK and not settings.dry_run:
        return copy_file(task, settings.writer, reason)
    report = copy_report(task, reason)
    if task.place is Place.PACK and task.input.size <= MOST_DEFLATED and not settings.dry_run:
        report.record = file_record(task.input.read())  # a larger one is streamed into the pack
        report.bytes = framed_size(report.record.head)
    return report


def _write_container(
    task: Task, settings: EncodeSettings, reserve: Reserve, *, is_image: bool
) -> Report:
    if task.place is Place.PACK:
        return _make_record(task, settings.recipe, reserve)
    item, writer, keeper = task.input, settings.writer, settings.keeper
    output = task.output_with(CONTAINER_SUFFIX)
    fingerprint = settings.recipe.fingerprint(task)
    report = _finished_report(task, output, fingerprint) if writer.can_resume(output) else None
    data = None
    if report is None:
        if not settings.dry_run:
            writer.check(output)
        encode = _encode_image if is_image else _wrap
        data, _, report = encode(task, settings.recipe, fingerprint, reserve)
    report.output, report.source_bytes = output, item.size
    if keeper is not None:
        report.kept_model = str(keeper.path_in(task.output_folder))
        if not settings.dry_run:
            keeper.keep_in(task.output_folder)  # first, so that no crash leaves a file without it
    if data is not None and not settings.dry_run:
        with writer.stage(report, item) as file:
            file.write(data)
    return report


def _make_record(task: Task, recipe: Recipe, reserve: Reserve) -> Report:
    fingerprint = recipe.fingerprint(task)
    if fingerprint.source == task.packed_source:
        report = Report(task.input.path, Status.SKIPPED, _ALREADY_ENCODED)
    else:
        _, sections, report = _encode_image(task, recipe, fingerprint, reserve)
        report.record = image_record(sections)
        report.bytes = framed_size(report.record.head)
    report.source_bytes = task.input.size
    return report


def _finished_report(task: Task, output: str, fingerprint: Fingerprint) -> Report | None:
    with suppress(DamagedFileError, NewerFormatError):
        contents = Contents.from_bytes(Path(output).read_bytes())
        if fingerprint.is_same_work(contents.fingerprint):
            report = contents.report(task.input.path)
            report.status, report.reason = Status.SKIPPED, _ALREADY_ENCODED
            return report
    return None


def _encode_image(
    task: Task, recipe: Recipe, fingerprint: Fingerprint, reserve: Reserve
) -> tuple[bytes, Sections, Report]:
    item = task.input
    with (
        open_image(item.source, max_pixels=recipe.max_pixels, strip=recipe.strip) as image,
        reserve(max(_page_bytes(image), item.size)) as threads,
    ):
        named_format = format_of_extension(extension_of(item.path))
        own_name = item.data is None and named_format != image.description.format
        fingerprint = fingerprint._replace(own_name=own_name)
        return ImageEncoder(task, image, recipe, fingerprint, threads).encode()


def _wrap(
    task: Task, recipe: Recipe, fingerprint: Fingerprint, reserve: Reserve
) -> tuple[bytes, Sections, Report]:
    """Put a container around a carried file that decoding would otherwise take for its own."""
    with reserve(task.input.size):
        data = store(task.input, fingerprint._replace(own_name=True))
    reason = "its name is that of one of imgcomp's own files"
    return data, {}, Report(task.input.path, Status.STORED, reason, bytes=len(data), max_error=0)


def _page_bytes(image: SourceImage) -> int:
    return image.layout.raw_bytes // image.layout.pages if image.layout else 0
