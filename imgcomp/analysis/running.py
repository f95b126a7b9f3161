"""How an analysis runs its jobs, and shows their progress."""

from collections.abc import Callable, Generator
from typing import NamedTuple

from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task
from imgcomp.batch.workers.job import Job, Settings
from imgcomp.batch.workers.runner import run_tasks

OnReport = Callable[[Report | None], None]
# Takes a stage's name, its number of tasks and their reports; shows each, and passes it on.
Follow = Callable[[str, int, Generator[Report | None, None, None], OnReport], None]


class Runner(NamedTuple):
    threads: int
    scheduler: str | None
    follow: Follow

    def run(
        self,
        stage: str,
        job: Job[Settings],
        tasks: list[Task],
        settings: Settings,
        on_report: OnReport,
        *,
        publish: Callable[[Report], None] | None = None,
        uses_gpu: bool = False,
    ) -> None:
        reports = run_tasks(
            job, tasks, settings, self.threads, self.scheduler, publish=publish, uses_gpu=uses_gpu
        )
        self.follow(stage, len(tasks), reports, on_report)

    def gather(
        self, stage: str, job: Job[Settings], tasks: list[Task], settings: Settings
    ) -> tuple[list[tuple[Task, Report]], list[Report]]:
        """The tasks that succeeded, with their reports; and the reports of the others."""
        reports: list[Report | None] = []
        self.run(stage, job, tasks, settings, reports.append)
        pairs = [
            (task, report)
            for task, report in zip(tasks, reports, strict=True)
            if report is not None and not report.is_warning
        ]
        return (
            [(task, report) for task, report in pairs if report.status is Status.OK],
            [report for _, report in pairs if report.status is not Status.OK],
        )
