"""Choose the form that an image takes in its container: lossy, lossless or stored."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from imgcomp.api.arrays import learner_for
from imgcomp.api.container import Contents
from imgcomp.api.exactness import LEAST_SAVING, has_faint_channel, is_label_mask, loss_pays
from imgcomp.api.fingerprint import Fingerprint
from imgcomp.api.measuring import measured, note_fidelity
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task
from imgcomp.errors import OptionError, OutputError, TargetError
from imgcomp.formats.container import Section, Sections, write_container
from imgcomp.formats.layout import Layout
from imgcomp.formats.model import Model
from imgcomp.images import SourceImage, default_extension, open_image
from imgcomp.inputs.item import Input
from imgcomp.options import DEFAULT_MAX_PIXELS, DEFAULT_METHOD, EncodeOptions, TrainOptions
from imgcomp.pipeline.distortion import Distortion
from imgcomp.pipeline.exact_size import estimate_exact_bytes, fewest_exact_bytes
from imgcomp.pipeline.pages import encode_pages

_SMALL_SAVING = f"loss would save under {LEAST_SAVING:.0%}"
_STORING_BYTES = 16  # what a container adds to a stored file
_SMALLEST = "the source is the smallest exact form"


@dataclass(frozen=True)
class Recipe:
    """All that decides the bytes of a container, besides the source."""

    options: EncodeOptions
    training: TrainOptions | None = None
    model: Model | None = None
    strip: bool = False
    lossless_for: tuple[str, ...] = ()
    max_pixels: int = DEFAULT_MAX_PIXELS

    def __post_init__(self) -> None:
        if self.training is None:
            self.options.check_method(self.model.method if self.model else DEFAULT_METHOD)
        if self.lossless_for and not self.may_stay_exact:
            raise OptionError("--lossless-for does not apply with --method or a size target")

    @property
    def may_stay_exact(self) -> bool:
        return self.training is None and not self.options.targets_size

    def fingerprint(self, task: Task) -> Fingerprint:
        return Fingerprint.of(task.input, self.summary + bytes([task.stays_exact]))

    @cached_property
    def summary(self) -> bytes:
        """Only what was given, so that a release with more options can resume this one's work."""
        values = asdict(self.options) | (asdict(self.training) if self.training else {})
        values |= {"model": self.model and self.model.id, "strip": self.strip, "device": None}
        given = [pair for pair in values.items() if pair[1] is not None and pair[1] is not False]
        return repr(sorted(given)).encode()


class Form(NamedTuple):
    data: bytes
    exact_because: str | None = None


def store(item: Input, fingerprint: Fingerprint) -> bytes:
    return write_container(
        {Section.STORED: item.read(), Section.FINGERPRINT: fingerprint.to_bytes()}
    )


class ImageEncoder:
    def __init__(
        self, task: Task, image: SourceImage, recipe: Recipe, fingerprint: Fingerprint, threads: int
    ) -> None:
        self._task = task
        wants_loss = not recipe.may_stay_exact and recipe.options.error_bound != 0
        self._image = image.expanded() if image.codes and wants_loss else image
        self._recipe = recipe
        self._fingerprint = fingerprint
        self._threads = threads
        # Not cached properties: in Python 3.11 one lock serves all instances, so all files.
        self._lone_page: list[np.ndarray] = []
        self._estimate = 0
        self._fidelities: list[Distortion] = []  # of the pages last coded, if the encoder knew them

    def encode(self) -> tuple[bytes, Sections, Report]:
        """The container, its sections, and a report on the pixels that it decodes to."""
        data, reason = self._choose()
        contents, recipe = Contents.from_bytes(data), self._recipe
        report = contents.report(self._task.input.path)
        report.reason = reason
        if contents.stored is None and self._fidelities:
            note_fidelity(report, sum(self._fidelities[1:], self._fidelities[0]))
        elif contents.stored is None:
            model = None if Section.MODEL in contents.sections else recipe.model
            decoded = contents.pages(model, self._threads, recipe.max_pixels)
            peak, channels = recipe.options.peak, self._image.channels
            for _ in measured(report, self._pages(), channels, peak, self._threads, decoded):
                pass
            if fault := contents.broken_promise(report.max_error):
                raise TargetError(f"it was not written: {fault}")
        elif recipe.strip and self._has_metadata():
            way_out = "; --lossless strips it, at a larger size"
            raise OutputError(
                f"--strip cannot apply, since it must be kept as it is: {reason}"
                + (way_out if str(reason).startswith(_SMALL_SAVING) else "")
            )
        if reason is not None and _misses_size(report, recipe.options):
            raise TargetError(
                f"it must stay exact ({reason}), and takes {report.bpp:.3g} bpp, "
                "which misses the size target"
            )
        return data, contents.sections, report

    def _choose(self) -> Form:
        image, recipe = self._image, self._recipe
        if image.unkeepable is not None:
            return self._stored(image.unkeepable)
        if not image.description.lossless_format and (
            default_extension(image.description, self._layout) in self._task.taken_suffixes
        ):
            return self._stored("decoded, it would take the name of another file")
        if reason := self._reason_to_stay_exact():
            return self._exact(reason)
        data = self._code(recipe.model, recipe.options, recipe.training)
        if not recipe.may_stay_exact or self._loss_pays(len(data)):
            return Form(data)
        return self._exact(_SMALL_SAVING)

    def _loss_pays(self, size: int) -> bool:
        return loss_pays(size, self._task.input.size) and (
            loss_pays(size, sum(map(fewest_exact_bytes, self._lone_page)))
            or loss_pays(size, self._exact_bytes)
        )

    def _reason_to_stay_exact(self) -> str | None:
        options, layout = self._recipe.options, self._layout
        if options.error_bound == 0:
            return "lossless was asked for"
        if options.bound_for(layout.dtype.itemsize) == 0:
            return "deep samples stay exact unless a target is given"
        if self._image.codes:
            return self._image.codes
        if not self._recipe.may_stay_exact:
            return None
        if self._task.stays_exact:
            return "it matches --lossless-for"
        pair_count = layout.pages * layout.height * (layout.width - 1) * layout.channels
        if is_label_mask(self._pages(), pair_count):
            return "it looks like a label mask"
        has_target = (options.quality, options.psnr, options.error_bound) != (None, None, None)
        if not has_target and has_faint_channel(self._pages(), self._image.channels):
            return "a channel is too faint for the default quality"
        return None

    def _exact(self, reason: str) -> Form:
        """The smaller of lossless coding and the source file."""
        size = self._task.input.size
        is_lossy_source = not self._image.description.lossless_format
        # Lossless coding multiplies a JPEG's size: for --strip's sake only where it was asked for.
        must_code = (
            self._recipe.strip
            and not (is_lossy_source and reason == _SMALL_SAVING)
            and self._has_metadata()
        )
        if must_code or not (is_lossy_source and size < self._exact_bytes):
            data = self._code(None, EncodeOptions(lossless=True), None)
            if must_code or len(data) <= size + _STORING_BYTES:
                return Form(data, reason)
        return self._stored(f"{reason}, and {_SMALLEST}")

    def _stored(self, reason: str) -> Form:
        self._image.check_pixels()  # a damaged image is an error, even when it is only copied
        return Form(store(self._task.input, self._fingerprint), reason)

    def _code(
        self, model: Model | None, options: EncodeOptions, training: TrainOptions | None
    ) -> bytes:
        sections = {
            Section.SOURCE: self._image.description.to_bytes(),
            Section.FINGERPRINT: self._fingerprint.to_bytes(),
        }
        self._fidelities = []
        return encode_pages(
            self._pages(),
            self._layout,
            model,
            options,
            learner=learner_for(training, self._threads),
            channels=self._image.channels,
            sections=sections,
            threads=self._threads,
            watch=self._fidelities.append,
        )

    @property
    def _layout(self) -> Layout:
        assert self._image.layout is not None  # such an image is unkeepable, and never coded
        return self._image.layout

    @property
    def _exact_bytes(self) -> int:
        if not self._estimate:
            metadata = len(self._image.description.to_bytes())
            self._estimate = metadata + sum(map(estimate_exact_bytes, self._pages()))
        return self._estimate

    def _pages(self) -> Iterable[np.ndarray]:
        """A stack streams anew each time; a lone page is read once."""
        if self._image.page_count > 1:
            return self._image.pages()
        self._lone_page = self._lone_page or list(self._image.pages())
        return self._lone_page

    def _has_metadata(self) -> bool:
        """Whether the source file may hold something that --strip drops."""
        source, max_pixels = self._task.input.source, self._recipe.max_pixels
        with (
            open_image(source, max_pixels=max_pixels) as whole,
            open_image(source, max_pixels=max_pixels, strip=True) as stripped,
        ):
            # A file that cannot be kept whole has parts that no description shows.
            is_opaque = whole.unkeepable is not None and whole.description.format != "npy"
            return is_opaque or whole.description != stripped.description


def _misses_size(report: Report, options: EncodeOptions) -> bool:
    if options.bpp is not None:
        return report.bpp is None or report.bpp > options.bpp
    if options.ratio is not None:
        return report.ratio is None or report.ratio < options.ratio
    return options.fixed_rate
