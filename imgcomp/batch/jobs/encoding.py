"""The job of `encode`, and its plan."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from imgcomp.api.container import STREAMING_BYTES, Container, Fidelity
from imgcomp.api.exactness import Reason
from imgcomp.api.files import (
    encode_image,
    encode_other,
    fingerprint_of,
    is_unmarked_image,
    needs_sidecar_kept,
    surroundings_of,
)
from imgcomp.api.forms import Encoded, Surroundings
from imgcomp.api.model_files import ModelFinder, ModelKeeper
from imgcomp.api.recipe import Recipe
from imgcomp.api.recoding import copied, fingerprint_of_member, recoded
from imgcomp.api.sources import is_image, open_container
from imgcomp.batch.outputs.writer import Writer, copy_file, copy_report, has_copied, same_bytes
from imgcomp.batch.plan import (
    choose_place,
    each_task,
    find_rivals,
    refuse_collisions,
    with_failures,
)
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Place, Task, Tasks
from imgcomp.errors import (
    DamagedFileError,
    Error,
    ImageError,
    LimitError,
    NewerFormatError,
    OptionError,
    OutputError,
)
from imgcomp.formats.blobs import chunks_of, file_blob
from imgcomp.formats.container import Section
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.model import Model
from imgcomp.formats.names import (
    CONTAINER_SUFFIX,
    MAX_NAME_BYTES,
    base_name,
    is_container_name,
    is_reserved_name,
)
from imgcomp.formats.pack.frames import framed_size
from imgcomp.formats.pack.records import MOST_DEFLATED, file_record, image_record
from imgcomp.images import ForeignFormatError, is_image_name, open_image
from imgcomp.images.description import SCIENTIFIC
from imgcomp.images.extensions import extension_of, format_of_extension
from imgcomp.images.stripping import strip_blob, strip_stream
from imgcomp.inputs.item import Input
from imgcomp.inputs.walk import Selection
from imgcomp.permissions import NEW_FILE, Access, narrowest
from imgcomp.threads import Reserve

_ONCE_COPIED = {*SCIENTIFIC, "pfm"}  # by release 0.1.0, and the former without their extra
_ALREADY_ENCODED = "already encoded"
_ALREADY_LOSSY = "it is lossy already, so it was copied; --force codes it with loss again"


@dataclass(frozen=True)
class EncodeSettings:
    recipe: Recipe
    writer: Writer = field(default_factory=Writer)
    keeper: ModelKeeper = field(default_factory=ModelKeeper)
    model_access: Access = NEW_FILE
    dry_run: bool = False


def plan_encoding(selection: Selection, output: str | None, recipe: Recipe) -> Tasks:
    def planned() -> Iterator[Task]:
        for task in each_task(selection, output, choose_place(selection, output, Place.PACK)):
            item = task.input
            if item.member is not None and output is None:
                raise OptionError("encoding a pack's images again needs -o")
            # Beside the inputs, imgcomp's own files are an earlier run's outputs.
            if task.carries or item.folder is None or not is_reserved_name(item.path):
                task.has_sidecar = item.is_file and needs_sidecar_kept(item, recipe)
                yield task

    rivals = find_rivals(tasks := Tasks(planned()))
    taken: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for rival in rivals:
        stem, _, extension = rival.output.rpartition(".")
        # A file that is named like a container gets a container itself, and so makes way.
        if not (rival.input.is_file and is_container_name(rival.output)):
            taken[stem] += (f".{extension}",)

    def with_taken(task: Task) -> Task:
        return replace(task, taken_suffixes=taken.get(task.output, ()))

    def final_output(task: Task) -> str:
        if task.place is Place.PACK:
            return f"{output}/{task.output}"
        return task.output if _lacks_container_name(task) else task.output_with(CONTAINER_SUFFIX)

    tasks = with_failures(tasks, refuse_collisions(map(with_taken, rivals), final_output))
    return Tasks(map(with_taken, tasks)) if rivals else tasks


def _lacks_container_name(task: Task) -> bool:
    """Whether the file must be copied, since `NAME.imgc` is too long or is a folder's name."""
    if task.place is Place.PACK or not task.carries or is_reserved_name(task.output):
        return False
    name = os.fsencode(base_name(task.output) + CONTAINER_SUFFIX)
    return len(name) > MAX_NAME_BYTES or CONTAINER_SUFFIX in task.taken_suffixes


def encode_task(task: Task, settings: EncodeSettings, reserve: Reserve) -> Report | None:
    item = task.input
    if item.member is not None and item.member.is_image:
        return _encode_member(task, settings, reserve)
    if item.folder is not None and is_reserved_name(item.path) and task.place is not Place.PACK:
        return _encode(task, settings, reserve, other_because=Reason.RESERVED_NAME)
    if _lacks_container_name(task) and not (
        is_image(item) and settings.recipe.options.targets_size
    ):
        return _carry(
            task, settings, f"with {CONTAINER_SUFFIX}, its name is too long or is a folder's"
        )
    if not is_image(item):
        reason = None
        if item.member is None and is_unmarked_image(item, settings.recipe):
            try:
                return _encode(task, settings, reserve)
            except ImageError as error:  # only its first bytes were an image's
                reason = str(error)
        return _carry(task, settings, reason) if task.carries else None
    try:
        return _encode(task, settings, reserve)
    except ForeignFormatError as error:
        if task.carries:
            return _carry(task, settings, str(error))
        return _encode(task, settings, reserve, other_because=str(error))
    except ImageError as error:
        if not task.carries:
            raise
        return _carry_damaged(task, settings, error)


def _carry(task: Task, settings: EncodeSettings, reason: str | None = None) -> Report:
    item = task.input
    if _has_earlier_container(task):
        raise OutputError(
            f"it would now be copied, but an earlier run coded it; delete {task.output}"
            f"{CONTAINER_SUFFIX} to replace that"
        )
    # Compared as a stream, since most files have nothing to lose and some are huge.
    if settings.recipe.strip and not same_bytes(
        strip_stream(item.chunks(), item.path), item.chunks()
    ):
        data = strip_blob(item.source, item.path)
        task = replace(task, input=replace(item, data=data, size=len(data)))
    if task.place is not Place.PACK and not settings.dry_run:
        report = copy_file(task, settings.writer, reason)
    else:
        report = copy_report(task, reason)
        is_at_hand = task.input.data is not None or (item.entry and item.entry.data is not None)
        is_streamed = task.input.size > MOST_DEFLATED and not is_at_hand  # by the packer
        if not settings.dry_run and not is_streamed:
            report.record = file_record(task.input.source)
            report.bytes = framed_size(report.record.head)
    return report


def _carry_damaged(task: Task, settings: EncodeSettings, damage: ImageError) -> Report:
    """It is an error, but the output must still hold every file of the folder."""
    if _has_earlier_container(task):
        raise ImageError(f"{damage}; its earlier container was kept") from damage
    try:
        report = _carry(replace(task, input=replace(task.input, data=task.input.source)), settings)
    except (Error, OSError) as error:
        raise damage from error
    how = "without any private metadata" if settings.recipe.strip else "as it is"
    report.status, report.reason = Status.ERROR, f"{damage}; it was copied {how}"
    return report


def _encode(
    task: Task, settings: EncodeSettings, reserve: Reserve, other_because: str | None = None
) -> Report:
    """`other_because` says why the file is not to be read as an image."""
    item, recipe = task.input, settings.recipe
    source, around = item.source, _surroundings(task, recipe)
    fingerprint = fingerprint_of(source, recipe, around.is_listed)
    if (report := _skipped(task, settings, fingerprint, recipe.model)) is not None:
        return report
    if other_because is None:
        encoded = encode_image(source, around, recipe, fingerprint, reserve)
    else:
        with reserve(min(len(source), STREAMING_BYTES)) as threads:
            encoded = encode_other(source, item.path, recipe, fingerprint, other_because, threads)
    return _written(task, settings, encoded, recipe.model)


def _encode_member(task: Task, settings: EncodeSettings, reserve: Reserve) -> Report:
    """An image in a pack is copied as it is, unless loss is asked for and it can bear that."""
    item, recipe = task.input, settings.recipe
    container, around = open_container(item), _surroundings(task, recipe)
    model = ModelFinder().find(container, item)
    fingerprint = fingerprint_of_member(container, recipe)
    is_lossy = container.fidelity is Fidelity.LOSSY
    may_recode = recipe.changes_pixels and (settings.writer.force or not is_lossy)
    if (report := _skipped(task, settings, fingerprint, recipe.model, model)) is not None:
        return report
    reason = _ALREADY_LOSSY if recipe.changes_pixels else None
    if may_recode:
        try:
            encoded = recoded(container, model, around, recipe, fingerprint, reserve)
        except ForeignFormatError as error:
            encoded = Encoded(b"", str(error))
        if encoded.distortion is not None or encoded.is_resized:
            return _written(task, settings, encoded, recipe.model)
        reason = encoded.reason
    data = copied(container, model, around, recipe, fingerprint, reserve)
    report = _written(task, settings, Encoded(data, reason), model, recipe.model)
    report.is_spared = recipe.changes_pixels and not may_recode
    return report


def _surroundings(task: Task, recipe: Recipe) -> Surroundings:
    return surroundings_of(
        task.input, recipe, has_sidecar=task.has_sidecar, taken_suffixes=task.taken_suffixes
    )


def _skipped(
    task: Task, settings: EncodeSettings, fingerprint: Fingerprint, *models: Model | None
) -> Report | None:
    """The report of work that an earlier run did. Raises if the output is in the way."""
    item, output = task.input, task.output_with(CONTAINER_SUFFIX)
    if task.place is Place.PACK:
        if fingerprint.source != task.packed_source:
            return None
        return Report(item.path, Status.SKIPPED, _ALREADY_ENCODED, source_bytes=item.size)
    with suppress(DamagedFileError, NewerFormatError):
        if settings.writer.can_resume(output):
            container = Container.from_bytes(file_blob(output))
            if _is_same_work(task, settings.recipe, fingerprint, container.fingerprint):
                report = _report(task, container)
                report.status, report.reason = Status.SKIPPED, _ALREADY_ENCODED
                _keep_model(task, settings, container, report, *models)
                return report
    if _has_earlier_copy(task, settings.recipe):
        if has_copied(task, settings.writer):
            return replace(copy_report(task, None), status=Status.SKIPPED)
        if not settings.dry_run:
            settings.writer.check(task.output)
    if not settings.dry_run:
        settings.writer.check(output)
    return None


def _is_same_work(
    task: Task, recipe: Recipe, wanted: Fingerprint, found: Fingerprint | None
) -> bool:
    if wanted.is_same_work(found):
        return True
    if (unsaid := recipe.with_quality_unsaid()) is None:
        return False
    is_listed = task.input.matches(recipe.lossless_for)
    return fingerprint_of(task.input.source, unsaid, is_listed).is_same_work(found)


def _written(
    task: Task, settings: EncodeSettings, encoded: Encoded, *models: Model | None
) -> Report:
    report = _report(task, container := Container.from_bytes(encoded.data))
    report.reason = encoded.reason
    if longest := settings.recipe.options.resize:
        report.is_oversized = max(report.height or 0, report.width or 0) > longest
    if encoded.distortion is not None:
        report.set_distortion(encoded.distortion)
    if task.place is Place.PACK:
        report.record = image_record(container.sections)
        report.bytes = framed_size(report.record.head)
    if task.place is Place.PACK or settings.dry_run:
        _keep_model(task, settings, container, report, *models)
        return report
    like = task.input
    if Section.MODEL in container.sections:
        like = replace(like, access=narrowest([like.access, settings.model_access]))
    with settings.writer.stage(report, like) as file:
        file.writelines(chunks_of(encoded.data))
        # Before the output has its name, so that no crash leaves it without its model.
        _keep_model(task, settings, container, report, *models)
        if settings.writer.force and _has_earlier_copy(task, settings.recipe):
            settings.writer.check(task.output)
            Path(task.output).unlink()  # `decode` would refuse the two
    return report


def _has_earlier_container(task: Task) -> bool:
    # Unlike a Path, this takes a name that is too long.
    return task.place is Place.FOLDER and os.path.isfile(task.output + CONTAINER_SUFFIX)  # noqa: PTH113


def _has_earlier_copy(task: Task, recipe: Recipe) -> bool:
    """Whether an earlier run copied this file, while it was damaged or an extra was missing.

    Raises if it cannot be told from somebody's original. A picture that every run codes is one.
    """
    path = task.output
    if task.place is not Place.FOLDER or not task.carries or is_reserved_name(path):
        return False
    if not Path(path).is_file():
        return False
    if is_image_name(path) and format_of_extension(extension_of(path)) not in _ONCE_COPIED:
        return _is_damaged_image(path, recipe)
    if not same_bytes(Input(path, "").chunks(), task.input.chunks()):
        raise OutputError(f"{path} is another file of its name; move or delete that")
    return True


def _is_damaged_image(path: str, recipe: Recipe) -> bool:
    try:
        with open_image(Path(path), max_pixels=recipe.max_pixels, in_parts=True) as image:
            image.check_pixels()
    except (ForeignFormatError, LimitError):
        return False
    except ImageError:
        return True
    return False


def _report(task: Task, container: Container) -> Report:
    item = task.input
    report = Report.of(item.path, container, item.path if item.data is None else "")
    report.output, report.source_bytes = task.output_with(CONTAINER_SUFFIX), item.size
    return report


def _keep_model(
    task: Task,
    settings: EncodeSettings,
    container: Container,
    report: Report,
    *models: Model | None,
) -> None:
    """Whichever of `models` the container needs from outside."""
    for model in models:
        if model is not None and container.needs_model and model.id == container.model_id:
            report.kept_model = f"{task.output_folder}/{model.id}", model.file_size
            if task.place is not Place.PACK and not settings.dry_run:
                pack = None if model is settings.recipe.model else task.input.member
                access = pack.pack_access if pack else settings.model_access
                settings.keeper.keep(model, task.output_folder or ".", access)
