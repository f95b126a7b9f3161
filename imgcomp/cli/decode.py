"""`imgcomp decode`."""

from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.options import DEFAULT_MAX_PIXELS, Excerpt
from imgcomp.threads import thread_count
from imgcomp.wording import size_text, time_text


def decode(
    inputs: shared.Inputs = None,
    output: Annotated[
        str | None,
        shared.output_option(
            help="A file, a folder, or a .tar or .zip archive; - for standard output. "
            "Default: beside each input."
        ),
    ] = None,
    model_path: shared.NeededModel = None,
    format: Annotated[
        str | None, Option(metavar="EXT", help="Convert to this format, such as png or tif.")
    ] = None,
    keep_names: Annotated[
        bool,
        Option(
            "--keep-names",
            help="Write a JPEG, WebP or AVIF file that was coded with loss in its own format and "
            "under its own name, instead of as NAME.png.",
        ),
    ] = False,
    page: Annotated[
        int | None, Option(metavar="I", help="Only this page of a stack; the first is 0.")
    ] = None,
    region: Annotated[
        str | None,
        Option(
            metavar="TOP,LEFT,HEIGHT,WIDTH", help="Only this rectangle of pixels, counted from 0."
        ),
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
    """Turn .imgc files and packs back into the files that they were made from.

    \b
    Examples:
      imgcomp decode photos.imgp -o restored    # a whole pack, or a folder
      imgcomp decode map.tif.imgc --region 1000,2000,256,256 -o crop.png
    """
    threads = thread_count(jobs)
    shared.check_scheduler(scheduler, jobs, output, *inputs or ())
    excerpt = Excerpt(page, None if region is None else _numbers(region))
    selection = shared.select(inputs, files_from, null, exclude)
    shared.check_output(selection, output, as_json)

    from imgcomp.batch.report import Report, Status
    from imgcomp.batch.runs.decode import DecodeRun
    from imgcomp.cli.display import Display
    from imgcomp.cli.summary import fidelity_line

    run = DecodeRun(
        selection, output, format, model_path, max_pixels, excerpt, keeps_names=keep_names
    )
    display = Display(as_json=as_json, quiet=quiet)

    def tell_loss(report: Report | None) -> None:
        if report is not None and report.reason and report.status in (Status.OK, Status.STORED):
            display.tell(f"{report.input}: {report.reason}")

    results = run.results(threads, scheduler, force=force, resume=resume)
    display.follow("Decoding", len(run.tasks), results, tell_loss)
    size, time = size_text(display.totals.bytes), time_text(display.seconds)
    display.tell(f"{display.tally('decoded')}; {size} in {time}")
    if display.totals.bytes:
        display.tell(fidelity_line(display.totals))
    display.finish()


def _numbers(text: str) -> tuple[int, ...]:
    """None at all if it is no list of them, which `Excerpt` refuses."""
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        return ()
