"""The job of `verify`: decode each container, and compare it with its source if it has one."""

import math
import os
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from imgcomp.api.container import Container, Decoding, Fidelity, Watcher
from imgcomp.api.measuring import Meter
from imgcomp.api.model_files import ModelFinder, kept_model_in
from imgcomp.api.sources import open_container
from imgcomp.batch.jobs.pairing import depends_on
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task
from imgcomp.errors import Error, MissingModelError
from imgcomp.formats.blobs import chunks_of
from imgcomp.formats.fingerprint import Fingerprint, digest_of
from imgcomp.formats.model import Model
from imgcomp.formats.names import (
    MODEL_SUFFIX,
    is_container_name,
    is_kept_model_name,
    is_model_name,
    length_fault,
)
from imgcomp.images import SourceImage, open_image
from imgcomp.images.gzip_files import unpack
from imgcomp.images.source import UncodedFileError
from imgcomp.images.stripping import holds_essentials, strip_stream
from imgcomp.inputs.item import Input
from imgcomp.inputs.sidecars import nodata_values
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.threads import Reserve

# Release 0.1.0 recorded no error, so its lossy files must at least resemble their sources.
_LEAST_UNRECORDED_PSNR = 20


class MismatchError(Error):
    """The output cannot stand in for its source."""


@dataclass(frozen=True)
class VerifySettings:
    finder: ModelFinder  # with a source, it is given no model: the outputs must hold their own
    source: str | None = None  # as a real path
    strip: bool = False
    peak: float | None = None
    max_pixels: int = DEFAULT_MAX_PIXELS
    models_in_source: dict[str, bool] = field(default_factory=dict)  # by path, as they are met


def verify_task(task: Task, settings: VerifySettings, reserve: Reserve) -> Report | None:
    item, original = task.input, task.original
    if item.member is not None:
        item.member.reader.check_link(item.member.number)
        if not item.member.is_image:
            return _verify_copy(item, original, settings)
    elif original is not None and not is_container_name(item.path):
        return _verify_copy(item, original, settings)
    elif is_model_name(item.path) and (item.folder is None or is_kept_model_name(item.path)):
        return Report(item.path, model=kept_model_in(item).id, bytes=item.size)
    elif item.folder is not None and not is_container_name(item.path):
        return None
    container = open_container(item)
    report = Report.of(item.path, container, original.path if original else "")
    report.source_bytes = original.size if original else report.source_bytes
    with reserve(container.working_bytes) as threads:
        try:
            if container.losses is not None:
                raise MismatchError(container.losses)
            _check_decoded_name(container, item)
            how = Decoding(_find_model(container, item, settings), threads, settings.max_pixels)
            if original is None:
                _rehearse_decoding(container, how)
            elif container.fidelity is Fidelity.BYTES:
                _compare_bytes(digest_of(container.file_chunks(how)), original, settings)
            elif container.gzip_header and container.fidelity is Fidelity.SAMPLES:
                _compare_unpacked(container, how, original)
            else:
                _compare_samples(container, how, original, report, settings)
        except MismatchError as error:
            report.status, report.reason = Status.ERROR, str(error)
    return report


def _check_decoded_name(container: Container, item: Input) -> None:
    name = item.name + container.added_extension(item.name)  # which may find a section damaged
    if item.member is not None and (fault := length_fault(name)):
        raise MismatchError(f"decode would refuse it: {fault}")


def _find_model(container: Container, item: Input, settings: VerifySettings) -> Model | None:
    finder, source = settings.finder, settings.source
    try:
        model = finder.find(container, item)
    except MissingModelError as error:
        if source is None:
            raise
        place = "its pack" if item.member else "its folder or one above"
        raise MismatchError(
            f"its model {container.model_id}{MODEL_SUFFIX} is not in {place}; "
            "one that only -m gives does not count"
        ) from error
    if source is not None and model is not None and not item.is_held:
        path = str(finder.path_of(model.id, item))
        if path not in (known := settings.models_in_source):
            known[path] = depends_on(path, source)
        if known[path] and not depends_on(item.path, source):
            raise MismatchError(f"its model {path} would go with the source")
    return model


def _rehearse_decoding(container: Container, how: Decoding, watch: Watcher = iter) -> None:
    """Build the file that `decode` would write, since pixels alone do not show that it can."""
    with Path(os.devnull).open("wb") as nowhere:
        container.write(nowhere, how, watch=watch)


def _verify_copy(item: Input, original: Input | None, settings: VerifySettings) -> Report:
    report = Report(item.path, Status.COPIED, fidelity=Fidelity.BYTES, bytes=item.size)
    digest = digest_of(item.chunks())  # reading a pack's file checks it
    if original is not None:
        report.source_bytes = original.size
        _compare_bytes(digest, original, settings)
    return report


def _compare_bytes(digest: bytes, original: Input, settings: VerifySettings) -> None:
    if digest == digest_of(original.chunks()):
        return
    if not settings.strip or digest != digest_of(strip_stream(original.chunks(), original.path)):
        raise MismatchError(f"it differs from {original.path}")


def _compare_unpacked(container: Container, how: Decoding, original: Input) -> None:
    with suppress(UncodedFileError):
        contents, header, irregularity = unpack(original.source, container.file_size or 0)
        is_whole = header == container.gzip_header and irregularity is None
        if is_whole and digest_of(chunks_of(contents)) == digest_of(container.file_chunks(how)):
            return
    raise MismatchError(f"it differs from what {original.path} unpacks to")


def _compare_samples(
    container: Container, how: Decoding, original: Input, report: Report, settings: VerifySettings
) -> None:
    fingerprint, source = container.fingerprint, original.source
    if fingerprint is not None and fingerprint.source != Fingerprint.of(chunks_of(source)).source:
        raise MismatchError(f"it was not made from {original.path} as that is now")
    axes = container.layout.axes if container.layout else None
    with open_image(source, max_pixels=how.max_pixels, in_parts=True, axes=axes) as whole:
        measure = _measure_pages if container.tiff is None else _measure_tiff
        meter, squared_error = measure(container, how, whole, original, settings)
    report.set_distortion(meter.total)
    if fault := meter.broken_promise(container.error_bound):
        raise MismatchError(fault)
    if container.fidelity is Fidelity.LOSSY and squared_error:
        _check_error(meter, squared_error, fingerprint, original)


def _measure_pages(
    container: Container,
    how: Decoding,
    whole: SourceImage,
    original: Input,
    settings: VerifySettings,
) -> tuple[Meter, float]:
    """The distortion of the pages, and the squared error of all that was coded."""
    with (
        open_image(
            original.source, max_pixels=how.max_pixels, in_parts=True, strip=True, axes=whole.axes
        )
        if settings.strip
        else nullcontext() as stripped,
    ):
        if (image := _as_encoded(container, whole, stripped)) is None:
            raise _lacking(original, settings)
        meter = _meter(image, original, settings, how)
        _rehearse_decoding(container, how, partial(meter.watch, image.lazy_pages()))
    return meter, meter.total.squared_error


def _measure_tiff(
    container: Container,
    how: Decoding,
    whole: SourceImage,
    original: Input,
    settings: VerifySettings,
) -> tuple[Meter, float]:
    from imgcomp.api.tiff.checking import OtherStructureError, TiffMismatchError, measure_tiff

    meter = _meter(whole, original, settings, how)
    try:
        return meter, measure_tiff(container, how, original.source, meter, settings.strip)
    except OtherStructureError as error:
        raise _lacking(original, settings) from error
    except TiffMismatchError as error:
        raise MismatchError(f"against {original.path}, {error}") from error


def _meter(image: SourceImage, original: Input, settings: VerifySettings, how: Decoding) -> Meter:
    nodata = min(nodata_values(original), default=image.nodata)
    return Meter(image.channels._replace(nodata=nodata), settings.peak, how.threads)


def _lacking(original: Input, settings: VerifySettings) -> MismatchError:
    advice = "" if settings.strip else "; if it was encoded with --strip, give that here too"
    return MismatchError(f"it lacks metadata or other data of {original.path}{advice}")


def _check_error(
    meter: Meter, squared_error: float, fingerprint: Fingerprint | None, original: Input
) -> None:
    """The source's hash is short, so the error must also be just what the encoder measured."""
    found = f"it decodes to {meter.total.psnr or math.inf:.2f} dB against {original.path}"
    if fingerprint is None:
        raise MismatchError(f"{found}, and has no fingerprint to show that it is its copy")
    if fingerprint.squared_error is None:
        if (meter.total.psnr or 0) < _LEAST_UNRECORDED_PSNR:
            raise MismatchError(f"{found}, and has no record to show that this was meant")
    elif not fingerprint.has_error(squared_error):
        raise MismatchError(f"{found}, which is not the error that its encoder measured")


def _as_encoded(
    container: Container, whole: SourceImage, stripped: SourceImage | None
) -> SourceImage | None:
    """The view of the source whose shape and metadata the container holds."""
    kept = container.description
    if (resizing := container.resizing) is not None and container.layout and kept:
        from imgcomp.images.resizing import resized_image  # which waits for Pillow

        if whole.layout is None or (whole.height, whole.width) != resizing[:2]:
            return None
        size = container.layout.height, container.layout.width
        whole = resized_image(whole, size, resizing.picked)
        stripped = stripped and resized_image(stripped, size, resizing.picked)
    for view in whole, whole.expanded():  # release 0.1.0 expanded palettes under a size target
        if kept is None or view.layout != container.layout:
            continue
        source = view.description.comparable_to(kept)
        if not whole.unkeepable and kept == source:
            return view
        if stripped and not stripped.unkeepable and holds_essentials(kept, source):
            return view
    return None
