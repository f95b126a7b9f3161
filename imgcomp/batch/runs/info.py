"""A run of `info`."""

from collections.abc import Generator

from imgcomp.batch.jobs.describing import describe_task
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import Task, Tasks
from imgcomp.batch.workers.runner import run_tasks
from imgcomp.inputs.walk import Packs, Selection, find_inputs


class InfoRun:
    def __init__(self, selection: Selection, *, opens_packs: bool) -> None:
        packs = Packs.ALL if opens_packs else Packs.NONE
        self.tasks = Tasks(map(Task, find_inputs(selection, packs=packs)))

    def results(self) -> Generator[Report | None, None, None]:
        return run_tasks(describe_task, self.tasks, None, threads=1)
