"""`imgcomp verify`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.text import say
from imgcomp.errors import Error, OptionError
from imgcomp.formats.urls import shown
from imgcomp.options import DEFAULT_MAX_PIXELS, check_whole
from imgcomp.threads import thread_count
from imgcomp.wording import counted

if TYPE_CHECKING:
    from imgcomp.batch.runs.verify import VerifyRun


def verify(
    inputs: shared.Inputs = None,
    model_path: shared.NeededModel = None,
    source: Annotated[
        str | None,
        Option(
            metavar="FOLDER",
            help="Also check that the inputs hold every file of this folder or archive.",
        ),
    ] = None,
    strip: Annotated[
        bool, Option("--strip", help="With --source, accept files made by encode --strip.")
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
    """Check .imgc files, packs and models by decoding them. Nothing is written.

    \b
    Examples:
      imgcomp verify photos.imgp                    # is it intact?
      imgcomp verify photos.imgp --source photos    # may the originals go?
    """
    threads = thread_count(jobs)
    check_whole("peak", peak, 1, 65535)
    if source is None and (strip or peak is not None):
        raise OptionError(f"{'--strip' if strip else '--peak'} needs --source")
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.batch.runs.verify import VerifyRun
    from imgcomp.cli.display import Display
    from imgcomp.cli.summary import fidelity_line, quality_line

    run = VerifyRun(selection, source, model_path, strip=strip, peak=peak, max_pixels=max_pixels)
    display = Display(as_json=as_json, quiet=quiet)
    display.follow("Verifying", len(run.tasks), run.results(threads, scheduler))
    if not display.totals.statuses:
        raise Error("found nothing to verify")
    display.tell(display.tally("intact"))
    display.tell(fidelity_line(display.totals))
    if display.totals.lossy_count:
        display.tell(quality_line(display.totals))
    display.finish()
    if run.unflushed:
        say(
            f"imgcomp: {counted(len(run.unflushed), 'file')} could not be forced to disk without "
            f"the right to write, such as {min(run.unflushed)}"
        )
    if source is not None:
        display.tell(_verdict(run, shown(source), strip, bool(exclude)))


def _verdict(run: "VerifyRun", source: str, strip: bool, has_exclusions: bool) -> str:
    """That nothing is missing, and what deleting the source would still cost."""
    from imgcomp.api.container import Fidelity

    held = f"The inputs hold {counted(run.held.statuses.total(), 'file')} of {source}"
    if run.is_in_place:
        held += ", and no image is missing. Only the images may go: keep the folder, which holds"
        held += " their containers. Its other files have no copy."
    else:
        held += ", and none is missing."
    not_kept = ["owners", "extended attributes", "links as links", "pipes and devices"]
    not_kept += ["what --strip removed"] * strip + ["what --exclude left out"] * has_exclusions
    return (
        f"{held} If the originals go, {run.held.fidelities[Fidelity.LOSSY]:,} will come back lossy "
        f"and {run.held.renamed:,} renamed. Not kept: {', '.join(not_kept)}."
    )
