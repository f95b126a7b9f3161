"""`imgcomp encode --dry-run`."""

from imgcomp.batch.jobs.encoding import EncodeSettings, encode_file
from imgcomp.batch.jobs.estimate import choose_sample
from imgcomp.batch.report import Report
from imgcomp.batch.tasks import TaskRun
from imgcomp.batch.workers.runner import run_tasks
from imgcomp.cli.display import Display
from imgcomp.cli.summary import quality_line, saving_line, show_table
from imgcomp.cli.text import counted, time_text


def estimate(
    tasks: TaskRun,
    settings: EncodeSettings,
    threads: int,
    display: Display,
    model_bytes: int,
) -> None:
    sample = choose_sample(tasks)
    if len(sample.tasks) < sample.image_count:  # loading the kernels must not be scaled up
        list(run_tasks(encode_file, [sample.tasks[len(sample.tasks) // 2]], settings, threads))
    start_up = display.seconds
    reports: list[Report | None] = []
    results = run_tasks(encode_file, sample.tasks, settings, threads)
    display.follow("Sampling", len(sample.tasks), results, reports.append)
    seconds = start_up + sample.estimate_seconds(display.seconds - start_up)
    show_table(display)
    display.tell(
        f"Dry run, nothing written: coded {len(sample.tasks):,} of "
        f"{counted(sample.image_count, 'image')}"
    )
    if display.totals.image_bytes:
        source_bytes = sample.image_bytes + sample.carried_bytes
        kept_bytes = model_bytes * max(len(display.totals.kept_models), 1)
        saving = saving_line(source_bytes, sample.estimate_bytes(reports), kept_bytes)
        display.tell(f"Estimate: {saving}, in {time_text(seconds)}")
        display.tell(quality_line(display.totals))
