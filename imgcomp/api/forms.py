"""Choose the form that an image file takes in its container: lossy, its samples, or its bytes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from imgcomp.api.container import Container, Decoding
from imgcomp.api.exactness import (
    CodeFinder,
    Reason,
    check_size_target,
    loss_pays,
    reason_to_stay_exact,
)
from imgcomp.api.measuring import Meter
from imgcomp.api.outline import Outline
from imgcomp.api.recipe import Recipe
from imgcomp.channels import Channels, nodata_in
from imgcomp.formats.blobs import Blob, consists_of
from imgcomp.formats.container import (
    Section,
    Sections,
    container_blob,
    read_container,
)
from imgcomp.formats.fingerprint import Fingerprint
from imgcomp.formats.inserts import Insert
from imgcomp.formats.layout import PICTURE_TYPES, Layout
from imgcomp.formats.names import base_name, length_fault
from imgcomp.formats.page import Page
from imgcomp.formats.segments import Places
from imgcomp.images import Codes, SourceImage, default_extension, open_image
from imgcomp.images.sample_places import find_places
from imgcomp.images.source import Obstacle
from imgcomp.images.stripping import strip_blob
from imgcomp.pipeline.distortion import Distortion
from imgcomp.pipeline.exact_size import estimate_exact_bytes, fewest_exact_bytes

STORING_BYTES = 16  # what a container adds to a stored file


class Surroundings(NamedTuple):
    """What a file's name and its neighbours ask of it."""

    name: str = ""
    is_listed: bool = False  # it matches `lossless_for`
    has_sidecar: bool = False
    taken_suffixes: tuple[str, ...] = ()  # with one of these, its name would be another file's
    nodata: frozenset[float] = frozenset()
    has_classes: bool = False  # a sidecar says that its samples are classes
    pair_header: bytes = b""  # the `.hdr` of an `.img`
    is_on_the_map: bool = False  # by a sidecar, which counts in its pixels


class Encoded(NamedTuple):
    data: Blob
    reason: str | None = None  # why it stayed exact, or was not coded
    distortion: Distortion | None = None  # None if exact
    is_resized: bool = False


class OpenedFile(NamedTuple):
    """A file to encode, and all that decides how."""

    source: Blob
    image: SourceImage  # the source opened, with its description stripped if the recipe says so
    around: Surroundings
    recipe: Recipe
    fingerprint: Fingerprint
    threads: int


class ImageEncoder:
    def __init__(self, file: OpenedFile) -> None:
        source, image, surroundings, recipe, fingerprint, threads = file
        self._image, self._surroundings = image, surroundings
        self._recipe, self._fingerprint, self._threads = recipe, fingerprint, threads
        self._data, self._decoding = source, Decoding(recipe.model, threads, recipe.max_pixels)
        image.threads = threads
        # Not cached properties: in Python 3.11 one lock serves all instances, so all files.
        self._lone_page: list[Page] = []
        self._exact_form: Encoded | None = None

    def encode(self) -> Encoded:
        if not self._recipe.allows_loss:
            return self._exact()
        form = self._lossy()
        if isinstance(form, Encoded):
            return form
        exact = self._exact()
        if form is not Reason.LISTED:
            check_size_target(len(exact.data), self._image.layout, self._recipe.options, form)
        return exact._replace(reason=form)

    def _lossy(self) -> Encoded | str:
        """The lossy form, or the reason to stay exact."""
        image, options = self._image, self._recipe.options
        declared = *self._surroundings.nodata, image.nodata, options.nodata
        nodata = {nodata_in(image.dtype, value) for value in declared} - {None}
        channels = image.channels._replace(nodata=next(iter(nodata), None))
        codes_of = CodeFinder(channels, options)
        if reason := (
            image.protection
            or self._obstacle_to_loss()
            or self._reason_of_surroundings()
            or (len(nodata) > 1 and Codes.SEVERAL_NODATA)
            or reason_to_stay_exact(image, self._pages(), options, codes_of)
        ):
            return reason
        meter = Meter(channels, options.peak, self._threads)
        # The largest error that there can be takes the place of the real one in a size target.
        largest = self._layout.raw_bytes << 16 * image.dtype.itemsize
        worst = largest if image.dtype in PICTURE_TYPES else math.inf
        beside = self._sections_for_loss(channels, codes_of)
        unmeasured = self._fingerprint.with_error(worst)
        data = self._recipe.encode_pages(
            self._pages(),
            self._layout,
            channels,
            self._threads,
            sections={**beside, Section.FINGERPRINT: unmeasured.to_bytes()},
            find_codes=codes_of,
            watch=meter.add,
        )
        is_optional = self._recipe.training is None and not options.targets_size
        if is_optional and not self._loss_pays(len(data), sum(map(len, beside.values()))):
            return Reason.SMALL_SAVING
        sections = self._after_loss(read_container(data))
        meter, squared_error = self._measured_loss(Container(sections), meter)
        measured = self._fingerprint.with_error(squared_error)
        data = container_blob({**sections, Section.FINGERPRINT: measured.to_bytes()})
        return Encoded(data, None, meter.total)

    def _obstacle_to_loss(self) -> str | None:
        return self._image.unkeepable

    def _sections_for_loss(self, channels: Channels, codes_of: CodeFinder) -> Sections:
        """Those beside the pixels and the fingerprint."""
        return {Section.SOURCE: self._image.description.to_bytes()}

    def _after_loss(self, sections: Sections) -> Sections:
        return sections

    def _keeps_format(self) -> bool:
        """Whether it comes back in its own format even after loss."""
        return self._image.description.lossless_format

    def _measured_loss(self, container: Container, meter: Meter) -> tuple[Meter, float]:
        """The distortion of the pages, and the squared error that the fingerprint records."""
        if meter.pages != self._layout.pages:  # the encoder did not measure them all as it went
            meter = self._measured(container, meter.anew())
        return meter, meter.total.squared_error

    def _reason_of_surroundings(self) -> str | None:
        around, description = self._surroundings, self._image.description
        if around.is_listed:
            return Reason.LISTED
        if self._fingerprint.own_name:
            return Reason.HIDDEN_FORMAT
        if around.has_classes:
            return Codes.CLASSES
        if self._keeps_format():  # and so its name
            return None
        if around.has_sidecar:
            return Reason.SIDECAR
        extension = default_extension(description, self._layout)
        if extension in around.taken_suffixes:
            return Reason.NAME_TAKEN
        return Reason.NAME_LONG if length_fault(base_name(around.name) + extension) else None

    def _loss_pays(self, size: int, metadata: int) -> bool:
        """Against the exact form. That of samples is slow to make, so it is estimated."""
        if not loss_pays(size, len(self._data)):
            return False
        if not self._keeps_format():
            return loss_pays(size, len(self._exact().data))
        if loss_pays(size, sum(map(fewest_exact_bytes, self._lone_page))):
            return True
        return loss_pays(size, metadata + sum(map(estimate_exact_bytes, self._pages())))

    def _exact(self) -> Encoded:
        if self._exact_form is None:
            self._exact_form = self._as_bytes() if self._needs_bytes() else self._as_samples()
        return self._exact_form

    def _needs_bytes(self) -> bool:
        image = self._image
        return (
            self._recipe.identical
            or self._fingerprint.own_name  # such a file is some program's chunk or blob
            or image.unkeepable is not None
            or not image.description.lossless_format
            or image.is_uncompressed
        )

    def _as_samples(self) -> Encoded:
        data = self._coded_samples(self._sections(self._fingerprint))
        if len(data) > len(self._data) + STORING_BYTES and not self._recipe.strip:
            return self._as_bytes()._replace(reason=Reason.SMALLEST)
        self._measured(Container.from_bytes(data), Meter(self._image.channels, 1, self._threads))
        return Encoded(data)

    def _as_bytes(self) -> Encoded:
        data, image, recipe = self._data, self._image, self._recipe
        if recipe.strip:
            data = strip_blob(data, self._surroundings.name)
            image = open_image(
                data, max_pixels=recipe.max_pixels, strip=True, in_parts=True, axes=image.axes
            )
        if coded := self._around_samples(data, image):
            return Encoded(coded)
        outline, inserts = Outline.of(image), list(image.inserts())
        form = bytes_form(data, outline, self._fingerprint, recipe, self._threads, inserts)
        is_whole = (
            image.is_jpeg and form.reason is None and image.unkeepable is not Obstacle.UNENDED
        )
        is_coded = Container.from_bytes(form.data).codes_an_image
        if is_whole and is_coded:
            return form  # every code of its picture has been read, so it is sound
        # A damaged image is an error, even when it is only copied.
        obstacle = image.examine(image.description) if image.is_jpeg else None
        image.check_pixels()
        if inserts and is_coded:
            return form
        fallback = Reason.UNCODED if (inserts or image.places) and not image.unpack else obstacle
        return form._replace(reason=form.reason or image.unkeepable or fallback)

    def _around_samples(
        self, data: Blob, image: SourceImage, gzip_header: bytes = b""
    ) -> Blob | None:
        """The coded samples and the file's other bytes, if that is smaller and gives the file."""
        if not (places := find_places(data, image)):
            return None
        others = self._other_bytes(data, image, places, gzip_header)
        coded = self._coded_samples({**self._sections(self._fingerprint), Section.SEGMENTS: others})
        if len(coded) > len(self._data) + STORING_BYTES:
            return None
        decoded = Container.from_bytes(coded).file_chunks(self._decoding)
        return coded if consists_of(data, decoded) else None

    def _other_bytes(
        self, data: Blob, image: SourceImage, places: Places, gzip_header: bytes
    ) -> Blob:
        """The segments section around the pages."""
        recipe = replace(self._recipe, model=None)  # a container names one model: its pages'
        inserts = list(image.inserts())
        return recipe.encode_segments(data, self._threads, inserts, places, gzip_header).section

    def _coded_samples(self, sections: Sections) -> Blob:
        return self._recipe.without_loss().encode_pages(
            self._pages(), self._layout, self._image.channels, self._threads, sections=sections
        )

    def _measured(self, container: Container, meter: Meter) -> Meter:
        return meter.check(self._pages(), container, self._decoding)

    def _sections(self, fingerprint: Fingerprint) -> dict[Section, Blob]:
        description = self._image.description.to_bytes()
        return {Section.SOURCE: description, Section.FINGERPRINT: fingerprint.to_bytes()}

    @property
    def _layout(self) -> Layout:
        assert self._image.layout is not None  # such an image is unkeepable, and never coded
        return self._image.layout

    def _pages(self) -> Iterable[Page]:
        """A stack streams anew each time; a lone page is read once."""
        if self._image.page_count > 1:
            return self._image.lazy_pages()
        self._lone_page = self._lone_page or list(self._image.lazy_pages())
        return self._lone_page


def bytes_form(
    data: Blob,
    outline: Outline | None,
    fingerprint: Fingerprint,
    recipe: Recipe,
    threads: int,
    inserts: Sequence[Insert] = (),
) -> Encoded:
    section, reason = recipe.encode_segments(data, threads, inserts)
    sections: dict[Section, Blob] = {Section.SEGMENTS: section}
    if outline is not None:
        sections[Section.OUTLINE] = outline.to_bytes()
    if sum(map(len, sections.values())) >= len(data):
        sections = {Section.STORED: data}
    sections[Section.FINGERPRINT] = fingerprint.to_bytes()
    return Encoded(container_blob(sections), reason)
