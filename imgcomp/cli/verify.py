"""`imgcomp verify`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.text import counted
from imgcomp.errors import Error, OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS, check_whole
from imgcomp.threads import thread_count


def verify(
    inputs: shared.Inputs = None,
    model_path: shared.ModelPath = None,
    source: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Also check that the inputs hold every file of this folder."),
    ] = None,
    strip: Annotated[
        bool, Option("--strip", help="Accept the loss of what encode --strip drops.")
    ] = False,
    files_from: shared.FilesFrom = None,
    null: shared.Null = False,
    exclude: shared.Exclude = None,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    peak: shared.Peak = None,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Check containers, packs and models by decoding them; write nothing."""
    threads = thread_count(jobs)
    check_whole("peak", peak, 1, 65535)
    if source is None and (strip or peak is not None):
        raise OptionError(f"{'--strip' if strip else '--peak'} needs --source")
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.api.model_files import ModelFinder
    from imgcomp.batch.jobs.verifying import VerifySettings, plan_verification, verify_file
    from imgcomp.batch.workers.runner import run_tasks
    from imgcomp.cli.display import Display
    from imgcomp.cli.summary import quality_line

    settings = VerifySettings(ModelFinder(model_path), strip, peak, max_pixels)
    tasks = plan_verification(selection, source)
    display = Display(as_json=as_json, quiet=quiet)
    results = run_tasks(verify_file, tasks, settings, threads, scheduler)
    display.follow("Verifying", len(tasks), results)
    if not display.totals.statuses:
        raise Error("found nothing to verify")
    display.tell(display.tally("intact"))
    if display.totals.lossy_count:
        display.tell(quality_line(display.totals))
    display.finish()
    if source is not None:
        if hasattr(os, "sync"):  # the originals may go next, so their copies must be on disk
            os.sync()
        count = sum(task.original is not None for task in tasks)
        held = f"The inputs hold {counted(count, 'file')} of {source}"
        if any(Path(name).is_dir() and Path(name).samefile(source) for name in inputs or ()):
            display.tell(f"{held}, and no image is missing; its other files have no copy")
        else:
            display.tell(f"{held}, and none is missing")
