"""A run of `verify`."""

import os
from collections.abc import Generator, Iterator
from pathlib import Path

from imgcomp.api.model_files import ModelFinder
from imgcomp.batch.jobs.pairing import is_in_place, plan_verification, real_location
from imgcomp.batch.jobs.verifying import VerifySettings, verify_task
from imgcomp.batch.report import Report, Totals
from imgcomp.batch.workers.runner import run_tasks
from imgcomp.formats.model import load_model
from imgcomp.formats.names import MODEL_SUFFIX
from imgcomp.formats.urls import as_given
from imgcomp.inputs.item import Input
from imgcomp.inputs.walk import Selection
from imgcomp.system import force_to_disk


class VerifyRun:
    """Making one only plans: `results` does the work, and counts the source's files in `held`."""

    def __init__(
        self,
        selection: Selection,
        source: str | None,
        model_path: str | None,
        *,
        strip: bool,
        peak: float | None,
        max_pixels: int,
    ) -> None:
        model = None if model_path is None else load_model(model_path)
        finder = ModelFinder(model if source is None else None)
        source = source and as_given(source)
        real_source = source and real_location(source)
        self._settings = VerifySettings(finder, real_source, strip, peak, max_pixels)
        self.tasks = plan_verification(selection, source)
        self.is_in_place = source is not None and is_in_place(selection.arguments, source)
        self.held = Totals()
        self.unflushed: list[str] = []

    def results(self, threads: int, scheduler: str | None) -> Generator[Report | None, None, None]:
        reports = run_tasks(verify_task, self.tasks, self._settings, threads, scheduler)
        for task, report in zip(self.tasks, reports, strict=True):
            if report is not None and task.original is not None:
                self.held.add(report)
            yield report
        if self._settings.source is not None:  # the originals may go next
            self.unflushed = force_to_disk(self._copies())

    def _copies(self) -> Iterator[str]:
        """The local files that hold the source, and the models that may be kept for them."""
        items = (task.input for task in self.tasks if task.input.is_file and task.original)
        files = set(filter(os.path.isfile, map(_file_of, items)))
        folders = {Path(folder).absolute() for folder in set(map(os.path.dirname, files))}
        folders |= {above for folder in folders for above in folder.parents}
        models = (str(path) for folder in folders for path in folder.glob(f"*{MODEL_SUFFIX}"))
        yield from files.union(filter(os.path.isfile, models))


def _file_of(item: Input) -> str:
    if item.member is not None:
        return item.member.pack
    return item.path if item.entry is None else item.entry.store.location
