"""`imgcomp outliers`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.analysing import print_json
from imgcomp.errors import ImageError, OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.threads import thread_count
from imgcomp.wording import counted, printable

if TYPE_CHECKING:
    from imgcomp.analysis.outliers.scores import Ranking


def outliers(
    inputs: shared.Inputs = None,
    model_path: Annotated[
        str | None,
        shared.model_option(
            help="A model trained on ordinary images. Default: the built-in one.",
        ),
    ] = None,
    heat_maps: Annotated[
        str | None,
        Option(
            "-o",
            "--heat-maps",
            metavar="FOLDER",
            help="Draw where each listed image's errors lie, as FOLDER/NAME.heat.png.",
        ),
    ] = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List only the N images that fit worst.")
    ] = None,
    flagged: Annotated[
        bool,
        Option(
            "--flagged", help="List only the outliers: the images that score over the threshold."
        ),
    ] = False,
    files_from: shared.FilesFrom = None,
    null: shared.Null = False,
    exclude: shared.Exclude = None,
    force: shared.Force = False,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Rank images by how badly a model fits them, and flag the unusual ones.

    \b
    Examples:
      imgcomp outliers scans -m scans.imgm --flagged
      imgcomp outliers photos --top 10 --heat-maps errors
    """
    threads = thread_count(jobs)
    if force and heat_maps is None:
        raise OptionError("--force needs --heat-maps")
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.analysis.arguments import lossy_model
    from imgcomp.analysis.outliers.scores import plan_scoring, rank_images
    from imgcomp.analysis.running import Runner
    from imgcomp.api.sources import find_images
    from imgcomp.batch.outputs.writer import writer_sparing
    from imgcomp.cli.display import Display

    if heat_maps is not None:  # so that a missing extra costs no work
        from imgcomp.analysis.outliers.heat_maps import HeatSettings, draw_heat_maps

    tasks, model = plan_scoring(find_images(selection), heat_maps), lossy_model(model_path)
    display = Display(as_json=False, quiet=quiet)
    runner = Runner(threads, scheduler, display.follow)
    ranking = rank_images(tasks, model, max_pixels, runner)
    listed = ranking.scored[: ranking.outliers if flagged else None][:top]
    if heat_maps is not None:
        writer = writer_sparing([task.input for task in tasks], [model_path, files_from], force)
        draw_heat_maps(listed, HeatSettings(model, writer, max_pixels), runner)

    reports = [report for _, report in listed]
    if as_json:
        print_json(reports + ranking.failed, ("score", "outlier", "threshold"))
    for report in () if as_json else reports:
        flag = "outlier" if report.details["outlier"] else ""
        print(f"{report.details['score']:8.2f}  {flag:7}  {printable(report.input)}")
    if not ranking.scored:
        raise ImageError("there is no readable image to score")
    display.tell(_summary(ranking))
    display.finish()


def _summary(ranking: "Ranking") -> str:
    if ranking.threshold is None:
        return "The model holds no threshold, and these images are too few to set one."
    among = f"{counted(ranking.outliers, 'outlier')} among {counted(len(ranking.scored), 'image')}"
    return f"{among}. The threshold, {ranking.threshold:.2f}, was {ranking.origin}."
