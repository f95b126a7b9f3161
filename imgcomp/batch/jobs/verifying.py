"""The job of `verify`, and its plan."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from imgcomp.api.container import Contents
from imgcomp.api.fingerprint import Fingerprint, digest_of
from imgcomp.api.measuring import measured
from imgcomp.api.model_files import ModelFinder, load_kept_model
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task, TaskRun, Tasks
from imgcomp.batch.workers.resources import Reserve
from imgcomp.errors import OptionError
from imgcomp.formats.names import (
    CONTAINER_SUFFIX,
    base_name,
    is_container_name,
    is_kept_model_name,
    is_model_name,
    is_reserved_name,
)
from imgcomp.images import SourceImage, format_of_extension, is_image_name, open_image, write_image
from imgcomp.inputs.item import Input, Kind
from imgcomp.inputs.walk import Packs, Selection, find_inputs
from imgcomp.options import DEFAULT_MAX_PIXELS


@dataclass(frozen=True)
class VerifySettings:
    finder: ModelFinder
    strip: bool = False
    peak: int | None = None
    max_pixels: int = DEFAULT_MAX_PIXELS


def plan_verification(selection: Selection, source: str | None) -> TaskRun:
    """With a source, every file of it gets a task, or an error if nothing holds it."""
    found = (
        Task(replace(item, kind=Kind.UNREADABLE) if item.kind is Kind.FLAWED else item)
        for item in find_inputs(selection, [source] if source else [], packs=Packs.ALL)
    )
    if source is None:
        return Tasks(found)
    tasks = list(found)
    packs = {task.input.identity for task in tasks if task.input.member is not None}
    packed = {task.input.name: task for task in tasks if task.input.member and task.input.is_file}
    loose = [task for task in tasks if task.input.member is None]
    by_name = {base_name(task.input.path): task for task in loose if task.input.folder is None}
    by_name |= {task.input.name: task for task in loose if task.input.is_file}
    for original in find_inputs(Selection([source], None, selection.exclude), selection.arguments):
        container = packed.get(original.name) or by_name.get(original.name + CONTAINER_SUFFIX)
        copy = by_name.get(original.name)
        if original.member is not None:
            raise OptionError("--source takes a folder, not a pack")
        if original.identity in packs:
            continue
        if not original.is_file:
            tasks.append(Task(original))
        elif container is not None:
            container.original = original
        elif copy is not None and _is_same_entry(copy.input, original):
            # Encoded in place, other files stay where they are; through a link, they have no copy.
            is_in_place = Path(copy.input.folder or source).samefile(source)
            if is_image_name(original.path) or not is_in_place:
                tasks.append(_missing(original))
        elif copy is None or is_reserved_name(original.name) or _is_link(copy.input, original):
            tasks.append(_missing(original))
        else:
            copy.original = original
    return tasks


def verify_file(task: Task, settings: VerifySettings, reserve: Reserve) -> Report | None:
    item, original = task.input, task.original
    if item.member is not None:
        if not item.member.is_image:
            return _verify_copy(item, original)
    elif original is not None and not is_container_name(item.path):
        return _verify_copy(item, original)
    elif is_model_name(item.path) and (item.folder is None or is_kept_model_name(item.path)):
        return Report(item.path, model=load_kept_model(Path(item.path)).id, bytes=item.size)
    elif item.folder is not None and not is_container_name(item.path):
        return None
    contents = Contents.of(item)
    report = contents.report(item.path)
    with reserve(contents.working_bytes) as threads:
        if original is not None:
            report.source_bytes = original.size
            if fault := _compare(item, contents, original, report, settings, threads):
                report.status, report.reason = Status.ERROR, fault
        elif contents.stored is None:
            _rehearse_decoding(item, contents, settings, threads)
    return report


def _rehearse_decoding(
    item: Input,
    contents: Contents,
    settings: VerifySettings,
    threads: int,
    watch: Callable[[Iterator[np.ndarray]], Iterator[np.ndarray]] = iter,
) -> None:
    """Build the file that `decode` would write, since pixels alone do not show that it can."""
    format = format_of_extension(contents.extension)
    assert contents.layout is not None and format is not None
    pages = contents.pages(contents.find_model(settings.finder, item), threads, settings.max_pixels)
    with Path(os.devnull).open("wb") as nowhere:
        write_image(nowhere, watch(pages), contents.layout, contents.description, format, threads)


def _missing(original: Input) -> Task:
    reason = "this source file has no encoded or copied counterpart"
    return Task(replace(original, kind=Kind.UNREADABLE, reason=reason))


def _is_same_entry(first: Input, second: Input) -> bool:
    return first.identity == second.identity and Path(first.path).parent.samefile(
        Path(second.path).parent
    )


def _is_link(copy: Input, original: Input) -> bool:
    """A link to the source would be left dangling."""
    return copy.identity == original.identity and Path(copy.path).is_symlink()


def _verify_copy(item: Input, original: Input | None) -> Report:
    report = Report(item.path, Status.COPIED, bytes=item.size)
    digest = digest_of(item.chunks())  # reading a pack's file checks it
    if original is not None:
        report.source_bytes = original.size
        if digest != digest_of(original.chunks()):
            report.status, report.reason = Status.ERROR, f"it differs from {original.path}"
    return report


def _compare(
    item: Input,
    contents: Contents,
    original: Input,
    report: Report,
    settings: VerifySettings,
    threads: int,
) -> str | None:
    """Why the container cannot stand in for the original, if it cannot."""
    changed = f"it was not made from {original.path} as that is now"
    if contents.stored is not None:
        return None if contents.stored == original.read() else changed
    fingerprint = contents.fingerprint
    if fingerprint is not None and fingerprint.source != Fingerprint.of(original).source:
        return changed
    limit, strip = settings.max_pixels, settings.strip
    with (
        open_image(original.source, max_pixels=limit) as whole,
        open_image(original.source, max_pixels=limit, strip=strip) as accepted,
    ):
        if (image := _as_encoded(contents, whole, accepted)) is None:
            return f"it lacks metadata of {original.path}; --strip accepts what --strip dropped"
        watch = partial(measured, report, image.pages(), image.channels, settings.peak, threads)
        _rehearse_decoding(item, contents, settings, threads, watch)
    if fingerprint is None and report.max_error:
        return (
            f"it differs from {original.path}, and has no fingerprint to show that it is its copy"
        )
    return contents.broken_promise(report.max_error)


def _as_encoded(contents: Contents, *images: SourceImage) -> SourceImage | None:
    """The view of the source whose shape and metadata the container holds."""
    kept = (contents.layout, contents.description)
    views = (view for image in images if not image.unkeepable for view in (image, image.expanded()))
    return next((view for view in views if (view.layout, view.description) == kept), None)
