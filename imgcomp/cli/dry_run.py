"""`imgcomp encode --dry-run`."""

from imgcomp.batch.jobs.encoding import EncodeSettings, encode_task
from imgcomp.batch.outputs.writer import Writer
from imgcomp.batch.report import Report
from imgcomp.batch.runs.encode import EncodeRun
from imgcomp.batch.runs.estimate import choose_sample
from imgcomp.batch.workers.runner import run_tasks
from imgcomp.cli.display import Display
from imgcomp.cli.summary import quality_line, saving_line, show_table
from imgcomp.wording import counted, time_text


def estimate(run: EncodeRun, threads: int, resume: bool, display: Display) -> None:
    settings = EncodeSettings(run.recipe, Writer(resume=resume), dry_run=True)
    sample = choose_sample(run.tasks)
    if len(sample.tasks) < sample.image_count:  # loading the kernels must not be scaled up
        list(run_tasks(encode_task, [sample.tasks[len(sample.tasks) // 2]], settings, threads))
    start_up = display.seconds
    reports: list[Report | None] = []
    results = run_tasks(encode_task, sample.tasks, settings, threads)
    display.follow("Sampling", len(sample.tasks), results, reports.append)
    seconds = start_up + sample.estimate_seconds(display.seconds - start_up)
    show_table(display)
    display.tell(
        f"Dry run, nothing written: coded {len(sample.tasks):,} of "
        f"{counted(sample.image_count, 'image')}"
    )
    if display.totals.image_bytes:
        source_bytes = sample.image_bytes + sample.carried_bytes
        kept_bytes = sum(display.totals.kept_models.values())
        saving = saving_line(source_bytes, sample.estimate_bytes(reports), kept_bytes)
        display.tell(f"Estimate: {saving}, in {time_text(seconds)}")
        display.tell(quality_line(display.totals))
