"""`imgcomp outliers`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.analysing import checked_model, gather, print_json, writer_sparing
from imgcomp.cli.text import counted, printable
from imgcomp.errors import ImageError, OptionError
from imgcomp.inputs.item import STANDARD_STREAM, Input
from imgcomp.options import DEFAULT_MAX_PIXELS
from imgcomp.threads import thread_count

if TYPE_CHECKING:
    from imgcomp.batch.tasks import Task

_HEAT_SUFFIX = ".heat.png"


def outliers(
    inputs: shared.Inputs = None,
    model_path: shared.ModelPath = None,
    heat_maps: Annotated[
        str | None,
        Option(
            "-o",
            "--heat-maps",
            metavar="FOLDER",
            help=f"Draw each listed image's errors, as NAME{_HEAT_SUFFIX}.",
        ),
    ] = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List only the N highest scores.")
    ] = None,
    flagged: Annotated[bool, Option("--flagged", help="List only the outliers.")] = False,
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
    """Rank images by how badly a model fits them, and flag the unusual ones."""
    threads = thread_count(jobs)
    if force and heat_maps is None:
        raise OptionError("--force needs --heat-maps")
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.analysis.outliers import FitSettings, judge, measure_file
    from imgcomp.api.sources import find_images
    from imgcomp.batch.outputs.writer import remove_leftovers
    from imgcomp.batch.workers.runner import run_tasks
    from imgcomp.cli.display import Display
    from imgcomp.training.threshold import read_norm, reference_for

    if heat_maps is not None:  # so that a missing extra costs no work
        from imgcomp.analysis.heat import HeatSettings, draw_heat_map

    found = [
        item
        for item in find_images(selection)
        if item.folder is None or not item.path.endswith(_HEAT_SUFFIX)
    ]
    tasks, model = _plan(found, heat_maps), checked_model(model_path)
    norm = read_norm(model)
    settings = FitSettings(model, norm.reference if norm else reference_for(model), max_pixels)
    display = Display(as_json=False, quiet=quiet)
    results = run_tasks(measure_file, tasks, settings, threads, scheduler)
    scored, failed = gather(display, "Scoring", tasks, results)
    threshold = judge([report for _, report in scored], norm, settings.reference) if scored else 0
    scored.sort(key=lambda pair: -pair[1].details["score"])
    count = sum(report.details["outlier"] for _, report in scored)
    listed = scored[: count if flagged else None][:top]

    if heat_maps is not None:
        tasks = [task for task, _ in listed]
        writer = writer_sparing(found, [model_path, files_from], force)
        heat = HeatSettings(model, writer, max_pixels)
        results = run_tasks(draw_heat_map, tasks, heat, threads, scheduler, publish=writer.publish)
        drawn: list = []
        display.follow("Drawing", len(tasks), results, drawn.append)
        if scheduler is not None:  # a worker may have died
            remove_leftovers(tasks, ())
        for (_, report), outcome in zip(listed, drawn, strict=True):
            report.output = outcome.output
            report.status, report.reason = outcome.status, outcome.reason
    reports = [report for _, report in listed]
    if as_json:
        print_json(reports + failed, ("score", "outlier", "threshold"))
    for report in () if as_json else reports:
        flag = "outlier" if report.details["outlier"] else ""
        print(f"{report.details['score']:8.2f}  {flag:7}  {printable(report.input)}")
    if not scored:
        raise ImageError("there is no readable image to score")
    display.tell(_summary(count, len(scored), threshold, norm is not None))
    display.finish()


def _plan(found: list[Input], folder: str | None) -> list["Task"]:
    from imgcomp.batch.plan import find_rivals, refuse_collisions
    from imgcomp.batch.tasks import Task

    if folder is None:
        return [Task(item) for item in found]
    if folder in ("", STANDARD_STREAM) or Path(folder).is_file():
        raise OptionError("--heat-maps needs a folder")
    tasks = [Task(item, str(Path(folder, item.name + _HEAT_SUFFIX))) for item in found]
    refuse_collisions(find_rivals(tasks), lambda task: task.output)
    return tasks


def _summary(flagged: int, count: int, threshold: float | None, was_learned: bool) -> str:
    if threshold is None:
        return "The model holds no threshold, and these images are too few to set one."
    origin = (
        "learned in training" if was_learned else "set by these images, as the model holds none"
    )
    among = f"{counted(flagged, 'outlier')} among {counted(count, 'image')}"
    return f"{among}. The threshold, {threshold:.2f}, was {origin}."
