"""The form of a TIFF file that comes back with its structure, and with new chunks."""

from dataclasses import replace
from typing import NamedTuple

from imgcomp.api.container import Container, Decoding
from imgcomp.api.exactness import CodeFinder, Reason
from imgcomp.api.forms import STORING_BYTES, Encoded, ImageEncoder
from imgcomp.api.measuring import Meter
from imgcomp.api.outline import Outline
from imgcomp.api.recipe import Recipe
from imgcomp.api.tiff.checking import TiffMismatchError, measure_tiff
from imgcomp.api.tiff.images import ImageCoder, Loss
from imgcomp.channels import Channels
from imgcomp.errors import DamagedFileError, ImageError, LimitError
from imgcomp.formats.blobs import Blob, joined, open_blob
from imgcomp.formats.container import Section, Sections, container_blob
from imgcomp.formats.model import Model
from imgcomp.formats.spool import spooled
from imgcomp.formats.tiff import write_head
from imgcomp.images import Description
from imgcomp.images.extensions import SPECIAL_TIFFS, extension_of
from imgcomp.images.tiff import pages_in
from imgcomp.images.tiff_inserts import inserts_of
from imgcomp.images.tiff_rewriting.plan import UNWRITABLE, ImmovableError, Plan, stripped_hollow
from imgcomp.images.tiff_rewriting.relocation import OutgrownError

_LEAST_SHARE = 0.1  # of a file whose pages stay as they are; less does not repay its exact bytes
# A damaged level, a chunk that our writer gets wrong, or a file that would outgrow its offsets.
_FAILURES = (ImageError, DamagedFileError, TiffMismatchError, OutgrownError)


class _Survey(NamedTuple):
    plan: Plan
    pages: list[int]  # the images that are the container's pages; none if they make no array
    obstacle_to_loss: str | None


class TiffEncoder(ImageEncoder):
    _survey: _Survey | None = None

    def _lossy(self) -> Encoded | str:
        try:
            return super()._lossy()
        except LimitError:
            raise
        except _FAILURES as error:  # the exact form will tell whether its pages are damaged
            return _reason(error)

    def _obstacle_to_loss(self) -> str | None:
        return self._surveyed().obstacle_to_loss

    def _sections_for_loss(self, channels: Channels, codes_of: CodeFinder) -> Sections:
        return self._structure(Loss(self._recipe, channels, codes_of))

    def _measured_loss(self, container: Container, meter: Meter) -> tuple[Meter, float]:
        meter = meter.anew()
        return meter, measure_tiff(container, self._decoding, self._data, meter, self._recipe.strip)

    def _needs_bytes(self) -> bool:
        is_special = extension_of(self._surroundings.name).lower() in SPECIAL_TIFFS
        is_blob = self._fingerprint.own_name and not is_special
        return self._recipe.identical or is_blob or self._image.is_uncompressed

    def _as_samples(self) -> Encoded:
        try:
            data = self._exact_container()
        except LimitError:
            raise
        except _FAILURES as error:
            form = self._as_bytes()
            is_coded = Container.from_bytes(form.data, in_part=True).codes_an_image
            return form._replace(reason=None if is_coded else _reason(error))
        if data is None:
            return self._as_bytes()._replace(reason=Reason.SMALLEST)
        return Encoded(data)

    def _exact_container(self) -> Blob | None:
        """None if the source is smaller."""
        sections = {**self._structure(None), Section.FINGERPRINT: self._fingerprint.to_bytes()}
        data = self._coded_samples(sections) if self._surveyed().pages else container_blob(sections)
        if len(data) > len(self._data) + STORING_BYTES:
            return None
        meter = Meter(self._image.channels, 1, self._threads)
        measure_tiff(
            Container.from_bytes(data), self._decoding, self._data, meter, self._recipe.strip
        )
        return data

    def _structure(self, loss: Loss | None) -> Sections:
        """Every section but the pages' pixels and the fingerprint."""
        (plan, pages, _), recipe = self._surveyed(), self._recipe.without_loss()
        hollow = plan.hollow()
        if recipe.strip:
            hollow = stripped_hollow(hollow, list(plan.storages), self._surroundings.name)
        if loss:  # a container names one model, which is then the pages'
            recipe = replace(recipe, model=None)
        coder = ImageCoder(plan, pages, recipe, loss, self._threads)
        images = spooled(piece for image in coder.images() for piece in image.pieces())
        head = write_head(plan.is_pinned and not recipe.strip, coder.model_id, len(plan.storages))
        sections = {
            Section.TIFF: joined([head, images]),
            Section.SEGMENTS: _hollow_section(hollow, plan.keeps_chunks, recipe, self._threads),
        }
        if pages:
            return sections | {Section.SOURCE: Description("tiff").to_bytes()}
        return sections | {Section.OUTLINE: Outline.of(self._image).to_bytes()}

    def _surveyed(self) -> _Survey:
        """Raises an ImmovableError if the file is better kept as bytes, or must be."""
        if self._survey is not None:
            return self._survey
        data, image = self._data, self._image
        with open_blob(data) as file:
            plan, found = Plan.of(data, self._recipe.max_pixels), pages_in(file)
        if image.page_count > sum(page.imagedepth for page in found.full):
            raise ImmovableError("it is a stack with one directory for all its pages")
        numbers = {directory.position: n for n, directory in enumerate(plan.structure.images)}
        full = [numbers.get(page.offset, -1) for page in found.full]
        is_coded = all(number in plan.storages for number in full)
        if not is_coded and (image.protection or plan.coded_bytes < _LEAST_SHARE * len(data)):
            raise ImmovableError(UNWRITABLE)
        pages = full if is_coded and image.layout else []
        kinds = {(page.bitspersample, page.photometric, page.extrasamples) for page in found.full}
        obstacles = {
            "it is a camera's raw file": found.is_raw,
            UNWRITABLE: not is_coded,
            "its pages differ in size, type or kind of colour": not pages or len(kinds) > 1,
        }
        self._survey = _Survey(plan, pages, next(filter(obstacles.get, obstacles), None))
        return self._survey


def stripped_sections(
    container: Container, model: Model | None, name: str, recipe: Recipe
) -> Sections:
    """Those that change when such a container is stripped. Its samples stay as they are coded."""
    section = container.tiff
    assert section is not None
    hollow = container.hollow_tiff(Decoding(model, 1, recipe.max_pixels))
    bare = stripped_hollow(hollow, section.numbers, name)
    return {
        Section.TIFF: section._replace(is_pinned=False).to_blob(),
        Section.SEGMENTS: _hollow_section(bare, True, replace(recipe, model=None), 1),
    }


def _hollow_section(hollow: Blob, may_hold_jpeg: bool, recipe: Recipe, threads: int) -> Blob:
    with open_blob(hollow) as file:
        inserts = list(inserts_of(pages_in(file).every)) if may_hold_jpeg else []
    return recipe.encode_segments(hollow, threads, inserts).section


def _reason(failure: Exception) -> str:
    is_plain = isinstance(failure, ImmovableError)
    return str(failure) if is_plain else f"it cannot be rebuilt from its samples: {failure}"
