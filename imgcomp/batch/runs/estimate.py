"""What `--dry-run` codes, and what it concludes about the rest."""

from collections.abc import Sequence
from typing import NamedTuple

from imgcomp.api.sources import is_image
from imgcomp.batch.report import Report, Status
from imgcomp.batch.tasks import Task, TaskRun

SAMPLE_SIZE = 32


class Sample(NamedTuple):
    tasks: list[Task]
    weights: list[float]  # how many files like it each task stands for
    image_count: int
    image_bytes: int
    carried_bytes: int

    def estimate_bytes(self, reports: Sequence[Report | None]) -> int:
        return self.carried_bytes + round(
            sum(
                weight * (report.bytes or 0)
                for weight, report in zip(self.weights, reports, strict=True)
                if report is not None and report.status is not Status.ERROR
            )
        )

    def estimate_seconds(self, sample_seconds: float) -> float:
        sampled_bytes = sum(task.input.size for task in self.tasks)
        return sample_seconds * self.image_bytes / max(sampled_bytes, 1)


def choose_sample(tasks: TaskRun) -> Sample:
    """Sort the images by size, cut them into runs of equal bytes, and take each run's middle."""
    images, carried_bytes = [], 0
    for task in tasks:
        if is_image(task.input):
            images.append(task)
        elif task.carries and task.input.is_file:
            carried_bytes += task.input.size
    total = sum(task.input.size for task in images)
    if len(images) <= SAMPLE_SIZE:
        return Sample(images, [1.0] * len(images), len(images), total, carried_bytes)
    runs: list[list[Task]] = [[] for _ in range(SAMPLE_SIZE)]
    position = 0
    for task in sorted(images, key=lambda task: task.input.size):
        runs[position * SAMPLE_SIZE // (total + 1)].append(task)
        position += task.input.size
    weights = {}
    for run in filter(None, runs):
        middle = run[len(run) // 2]
        weights[id(middle)] = sum(task.input.size for task in run) / max(middle.input.size, 1)
    chosen = [task for task in images if id(task) in weights]  # a compressed tar is read in order
    return Sample(chosen, [weights[id(task)] for task in chosen], len(images), total, carried_bytes)
