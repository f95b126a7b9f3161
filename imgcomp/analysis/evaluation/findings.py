"""What `eval` found, gathered from its reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from imgcomp.analysis.evaluation.collection import Collection
from imgcomp.analysis.evaluation.measurement import EvalSettings, Measurement
from imgcomp.batch.report import Report
from imgcomp.wording import counted


@dataclass
class Findings:
    model_names: list[str]
    settings: EvalSettings
    collections: list[Collection]
    unmeasured: list[Report] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.names = [*self.model_names, *self.settings.peers]
        self._homes: dict[str, list[Collection]] = {}
        for group in self.collections:
            for item in group.chosen:
                self._homes.setdefault(item.path, []).append(group)

    def add(self, report: Report | None) -> None:
        if report is not None and "measurement" in report.details:
            for group in self._homes[report.input]:
                group.measured[report.input] = report.details["measurement"]
        elif report is not None and not report.is_warning:
            self.unmeasured.append(report)

    def sampling(self) -> Iterator[str]:
        for group in self.collections:
            if group.is_sampled:
                yield (
                    f"Sampled {len(group.chosen):,} of {group.count:,} images"
                    f"{f' in {group.name}' if group.name else ''}; --sample 0 takes all."
                )
            for path, image in group.measured.items():
                if image.layout.pages < image.source_pages:
                    yield (
                        f"Sampled {image.layout.pages:,} of {image.source_pages:,} pages in {path}."
                    )

    def titled(self) -> list[tuple[str, list[Measurement]]]:
        """The collections that have results, each under a title."""
        return [
            (title_of(group), list(group.measured.values()))
            for group in self.collections
            if group.measured
        ]


def title_of(group: Collection) -> str:
    count = len(group.measured)
    if group.name is None:
        return f"all {count:,} files" if count > 1 else next(iter(group.measured))
    return f"{group.name} ({counted(count, 'image')})"
