"""`imgcomp map`."""

from collections import Counter
from pathlib import PurePath
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.analysing import (
    PicturePath,
    checked_model,
    gather,
    picture_format,
    print_json,
    writer_sparing,
)
from imgcomp.cli.text import counted
from imgcomp.errors import ImageError
from imgcomp.options import DEFAULT_MAX_PIXELS, check_positive, check_whole
from imgcomp.threads import thread_count

DEFAULT_RADIUS = 1.3
_GROUPS_TOLD = 10
_KEYS = ("group", "x", "y")


def map(
    output: PicturePath,
    inputs: shared.Inputs = None,
    model_path: Annotated[
        str | None,
        Option("-m", "--model", metavar="MODEL", help="Also compare how this model fits them."),
    ] = None,
    radius: Annotated[
        float, Option(help="DBSCAN's reach. A smaller one makes tighter groups.")
    ] = DEFAULT_RADIUS,
    seed: shared.Seed = None,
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
    """Draw a collection as thumbnails, with like images together, and find its groups."""
    threads, format = thread_count(jobs), picture_format(output, as_json)
    check_positive("radius", radius, 1000)
    check_whole("seed", seed, 0, 2**63 - 1)
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    import numpy as np

    from imgcomp.analysis.atlas import SurveySettings, cell_side, draw_map, survey_file
    from imgcomp.analysis.grouping import MOST_LANDMARKS, arrange
    from imgcomp.api.sources import find_images
    from imgcomp.batch.tasks import Task
    from imgcomp.batch.workers.runner import run_tasks
    from imgcomp.cli.display import Display

    model = None if model_path is None else checked_model(model_path)
    found = find_images(selection)
    writer = writer_sparing(found, [model_path, files_from], force)
    display = Display(as_json=False, quiet=quiet)
    tasks = [Task(item) for item in found]
    # Of a large collection only the landmarks are drawn, and they are read again for it.
    side = cell_side(max(len(tasks), 1)) if len(tasks) <= MOST_LANDMARKS else None
    with writer.open(output) as file:  # first, so that a bad output costs no work
        settings = SurveySettings(model, side, max_pixels)
        results = run_tasks(survey_file, tasks, settings, threads, scheduler)
        read, failed = gather(display, "Reading", tasks, results)
        if not read:
            print_json(failed if as_json else (), _KEYS)
            raise ImageError("there is no readable image to draw")
        traits = np.array([report.details["traits"] for _, report in read])
        arrangement = arrange(traits, radius, seed or 0, threads)
        tasks = [read[index][0] for index in arrangement.landmarks]
        shown: list = [read[index][1] for index in arrangement.landmarks] if side else []
        if not side:
            settings = SurveySettings(None, cell_side(len(tasks)), max_pixels)
            results = run_tasks(survey_file, tasks, settings, threads, scheduler)
            display.follow("Drawing", len(tasks), results, shown.append)
        thumbnails = [report.details.get("thumbnail") for report in shown]
        names = [PurePath(task.input.path).name for task in tasks]
        draw_map(file, format, arrangement, thumbnails, names)

    groups, places = arrangement.groups.tolist(), arrangement.places.astype(float).round(4).tolist()
    for (_, report), group, (x, y) in zip(read, groups, places, strict=True):
        report.output, report.details = output, {"group": group, "x": x, "y": y}
    if as_json:
        print_json([report for _, report in read] + failed, _KEYS)
    display.tell(f"Drew {output}: {_summary(groups)}")
    display.finish()


def _summary(groups: list[int]) -> str:
    """Such as "40 images, 2 groups (30 + 9), 1 in none"."""
    counts = Counter(groups)
    strays = counts.pop(-1, 0)
    sizes = [f"{size:,}" for _, size in counts.most_common(_GROUPS_TOLD)]
    sizes += ["..."] * (len(counts) > _GROUPS_TOLD)
    text = f"{counted(len(groups), 'image')}, {counted(len(counts), 'group')}"
    text += f" ({' + '.join(sizes)})" if len(counts) > 1 else ""
    return text + (f", {strays:,} in none" if strays else "")
