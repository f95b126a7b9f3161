"""Show a batch as it runs: a progress bar, a line for each error, and JSON."""

import json
import sys
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Self

import typer

from imgcomp.batch.report import Report, Status, Totals
from imgcomp.cli.text import say, show_notices, with_flags
from imgcomp.wording import counted

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

TABLE_ROWS = 100


class Display:
    def __init__(self, *, as_json: bool, quiet: bool) -> None:
        self.as_json = as_json
        self.quiet = quiet
        self.totals = Totals()
        self.first_reports: list[Report] = []
        self._started = time.monotonic()
        self._bar: Progress | None = None
        show_notices(not quiet)
        if sys.stderr.isatty() and not quiet and not (as_json and sys.stdout.isatty()):
            from rich import progress

            self._bar = progress.Progress(
                "{task.description}",
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=self.console,
                transient=True,
                redirect_stdout=False,
            )
            self._stage = self._bar.add_task("")

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console  # `info` has no time for it

        return Console(stderr=True, markup=False, highlight=False, emoji=False)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def begin(self, stage: str, total: float) -> None:
        if self._bar:
            self._bar.reset(self._stage, description=stage, total=total)

    def reach(self, completed: float) -> None:
        if self._bar:
            self._bar.update(self._stage, completed=completed)

    def advance(self) -> None:
        if self._bar:
            self._bar.advance(self._stage)

    def add(self, report: Report | None) -> None:
        if report is None:
            return
        report.reason = report.reason and with_flags(report.reason)
        if report.is_warning:
            say(f"imgcomp: {report.input}: {report.reason}")
            return
        self.totals.add(report)
        if len(self.first_reports) < TABLE_ROWS:
            self.first_reports.append(report)
        if report.status is Status.ERROR:
            say(f"imgcomp: {report.input}: {report.reason}")
        if self.as_json:
            print(json.dumps(report.to_json()), flush=True)

    def follow(
        self,
        stage: str,
        count: int,
        results: Generator[Report | None, None, None],
        also: Callable[[Report | None], None] | None = None,
    ) -> None:
        self.begin(stage, count)
        with self, closing(results):
            for report in results:
                self.add(report)
                self.advance()
                if also is not None:
                    also(report)

    def tell(self, line: str) -> None:
        if not self.quiet:
            say(line)

    def tally(self, ok_word: str, error_word: str = "failed") -> str:
        """Such as "5 files: 3 encoded, 1 copied, 1 failed"."""
        words = {Status.OK: ok_word, Status.ERROR: error_word}
        counts = self.totals.statuses
        parts = [f"{counts[kind]:,} {words.get(kind, kind)}" for kind in Status if counts[kind]]
        return counted(counts.total(), "file") + (f": {', '.join(parts)}" if parts else "")

    def finish(self) -> None:
        if self.totals.statuses[Status.ERROR]:
            raise typer.Exit(1)
