"""What happened to one file, and to a whole batch."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self

from imgcomp.api.container import Container, Fidelity
from imgcomp.extras import how_to_get
from imgcomp.formats.layout import Layout
from imgcomp.formats.pack.records import Record

if TYPE_CHECKING:
    from imgcomp.pipeline.distortion import Distortion

_JSON_KEYS = (
    *("input", "output", "model", "status", "fidelity", "reason"),
    *("width", "height", "channels", "pages"),
    *("bytes", "source_bytes", "ratio", "bpp", "psnr", "peak", "max_error"),
)


class Status(StrEnum):
    OK = "ok"
    STORED = "stored"
    COPIED = "copied"
    SKIPPED = "skipped"
    ERROR = "error"


@dataclass(slots=True)
class Report:
    input: str
    status: Status = Status.OK
    reason: str | None = None
    output: str | None = None
    model: str | None = None
    fidelity: Fidelity | None = None
    is_renamed: bool = False  # it comes back under another name than its source's
    is_spared: bool = False  # from the loss that was asked for, since it is lossy already
    is_duplicate: bool = False  # its pack holds the same record already
    is_oversized: bool = False  # it is larger than `resize` asks for
    resized_from: tuple[int, int] | None = None  # the source's width and height
    width: int | None = None
    height: int | None = None
    channels: int | None = None
    pages: int | None = None
    raw_bytes: int | None = None
    bytes: int | None = None
    source_bytes: int | None = None
    psnr: float | None = None
    peak: float | None = None
    max_error: float | None = None
    container_bytes: int | None = None  # what `ratio` and `bpp` are of, if that is not the output
    kept_model: tuple[str, int] | None = None  # the path and the size of one that the output needs
    is_warning: bool = False
    staged: str | None = None  # the partial file that holds the output until it is published
    record: Record | None = None  # the output, if it is for a pack
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, path: str, container: Container, source_name: str = "") -> Self:
        """What a container says of itself."""
        report = cls(path, model=container.model_id, bytes=container.size)
        report.fidelity = container.fidelity
        report.source_bytes = None if container.gzip_header else container.file_size
        report.is_renamed = bool(source_name and container.added_extension(source_name))
        if report.fidelity is not Fidelity.LOSSY:
            report.max_error = 0
        elif (resizing := container.resizing) is not None:
            report.resized_from = resizing.source_width, resizing.source_height
        if not container.codes_an_image:
            report.status = Status.STORED
        if (outline := container.outline) and outline.sample_bytes:
            report.height, report.width = outline.height, outline.width
            report.channels, report.pages = outline.channels, outline.pages
            report.raw_bytes = outline.raw_bytes
        return report

    def set_distortion(self, distortion: "Distortion") -> None:
        self.psnr, self.peak, self.max_error = (
            distortion.psnr,
            distortion.peak,
            distortion.max_error,
        )

    def set_layout(self, layout: Layout) -> None:
        self.height, self.width, self.channels = layout.page_shape
        self.pages, self.raw_bytes = layout.pages, layout.raw_bytes

    @property
    def ratio(self) -> float | None:
        coded = self.container_bytes or self.bytes
        return self.raw_bytes / coded if self.raw_bytes and coded else None

    @property
    def bpp(self) -> float | None:
        coded = self.container_bytes or self.bytes
        if coded and self.width and self.height and self.pages:
            return 8 * coded / (self.width * self.height * self.pages)
        return None

    def to_json(self) -> dict[str, Any]:
        duplicate = {"duplicate": True} if self.is_duplicate else {}
        resized = {"resized_from": self.resized_from} if self.resized_from else {}
        return {key: getattr(self, key) for key in _JSON_KEYS} | duplicate | resized | self.details


@dataclass
class Totals:
    """Sums over any number of reports, in constant memory."""

    statuses: Counter[Status] = field(default_factory=Counter)
    bytes: int = 0
    source_bytes: int = 0
    raw_bytes: int = 0
    image_bytes: int = 0
    lossy_count: int = 0
    psnr_sum: float = 0.0
    lowest_psnr: float = float("inf")
    kept_models: dict[str, int] = field(default_factory=dict)
    fidelities: Counter[Fidelity | None] = field(default_factory=Counter)
    renamed: int = 0
    spared: int = 0
    duplicates: int = 0
    resized: int = 0
    oversized: int = 0
    lacking_science: int = 0  # files that were left uncoded for want of that extra

    def add(self, report: Report) -> None:
        self.statuses[report.status] += 1
        if report.kept_model is not None:
            self.kept_models.update([report.kept_model])
        if report.status is Status.ERROR:
            return
        self.fidelities[report.fidelity] += 1
        self.renamed += report.is_renamed
        self.spared += report.is_spared
        self.duplicates += report.is_duplicate
        self.resized += report.resized_from is not None
        self.oversized += report.is_oversized
        if report.reason is not None:
            self.lacking_science += report.reason.endswith(how_to_get("science"))
        self.bytes += report.bytes or 0
        self.source_bytes += report.source_bytes or 0
        if report.raw_bytes and not report.is_duplicate:
            self.raw_bytes += report.raw_bytes
            self.image_bytes += report.bytes or 0
        if report.psnr is not None:
            self.lossy_count += 1
            self.psnr_sum += report.psnr
            self.lowest_psnr = min(self.lowest_psnr, report.psnr)
