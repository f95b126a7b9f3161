"""`imgcomp decode`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.text import size_text, time_text
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.threads import thread_count


def decode(
    inputs: shared.Inputs = None,
    output: shared.Output = None,
    model_path: shared.ModelPath = None,
    format: Annotated[
        str | None, Option(metavar="EXT", help="Write this format, not the source's.")
    ] = None,
    files_from: shared.FilesFrom = None,
    null: shared.Null = False,
    exclude: shared.Exclude = None,
    force: shared.Force = False,
    resume: shared.Resume = False,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Turn .imgc files and packs back into images."""
    threads = thread_count(jobs)
    shared.check_scheduler(scheduler, jobs, output, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.api.model_files import ModelFinder
    from imgcomp.batch.jobs.decoding import (
        DecodeSettings,
        asked_extension,
        decode_file,
        plan_decoding,
    )
    from imgcomp.batch.outputs.writer import prepare_writer, remove_leftovers
    from imgcomp.batch.plan import choose_place
    from imgcomp.batch.report import Report, Status
    from imgcomp.batch.tasks import Place
    from imgcomp.batch.workers.runner import run_tasks
    from imgcomp.cli.display import Display
    from imgcomp.formats.names import DECODED_SUFFIXES

    place = choose_place(selection, output)
    if place is Place.STREAM:
        shared.check_standard_output(as_json)
    extension = asked_extension(format, output, place)
    finder = ModelFinder(model_path)
    tasks = plan_decoding(selection, output, extension)
    suffixes = [extension] if extension else DECODED_SUFFIXES
    writer = prepare_writer(tasks, suffixes, force=force, resume=resume, model=model_path)
    if place is Place.BESIDE:
        advice = "it may be the original, so only a decode with -o replaces it"
        writer = replace(writer, force=False, advice=advice)
    settings = DecodeSettings(finder, writer, extension, max_pixels)
    display = Display(as_json=as_json, quiet=quiet)

    def tell_loss(report: Report | None) -> None:
        if report is not None and report.reason and report.status in (Status.OK, Status.STORED):
            display.tell(f"{report.input}: {report.reason}")

    results = run_tasks(decode_file, tasks, settings, threads, scheduler, publish=writer.publish)
    display.follow("Decoding", len(tasks), results, tell_loss)
    if scheduler is not None:  # a worker may have died
        remove_leftovers(tasks, suffixes)
    size, time = size_text(display.totals.bytes), time_text(display.seconds)
    display.tell(f"{display.tally('decoded')}; {size} in {time}")
    display.finish()
