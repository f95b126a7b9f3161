"""`imgcomp map`."""

from collections import Counter
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.analysing import PicturePath, picture_format, print_json
from imgcomp.errors import ImageError
from imgcomp.options import DEFAULT_MAX_PIXELS, check_positive, check_whole
from imgcomp.threads import thread_count
from imgcomp.wording import counted

DEFAULT_RADIUS = 1.3
_GROUPS_TOLD = 10
_KEYS = ("group", "x", "y")


def map(
    output: PicturePath,
    inputs: shared.Inputs = None,
    model_path: Annotated[
        str | None,
        shared.model_option(
            help="Also tell images apart by how well this model codes them.",
        ),
    ] = None,
    radius: Annotated[
        float,
        Option(
            metavar="R",
            help="How unlike two images may be and still share a group (DBSCAN's epsilon). "
            "A smaller radius makes more and tighter groups.",
        ),
    ] = DEFAULT_RADIUS,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the layout. Default: 0.")] = None,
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
    """Draw a collection as thumbnails, with similar images together, and find its groups.

    \b
    Examples:
      imgcomp map photos -o map.png
      imgcomp map photos -o map.svg --radius 0.8 --json > groups.jsonl
    """
    threads, format = thread_count(jobs), picture_format(output, as_json)
    check_positive("radius", radius, 1000)
    check_whole("seed", seed, 0, 2**63 - 1)
    shared.check_scheduler(scheduler, jobs, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.analysis.arguments import lossy_model
    from imgcomp.analysis.mapping.survey import MapOptions, map_images
    from imgcomp.analysis.running import Runner
    from imgcomp.api.sources import find_images
    from imgcomp.batch.outputs.writer import writer_sparing
    from imgcomp.cli.display import Display

    model = None if model_path is None else lossy_model(model_path)
    found = find_images(selection)
    options = MapOptions(model, radius, seed or 0, max_pixels)
    display = Display(as_json=False, quiet=quiet)
    runner = Runner(threads, scheduler, display.follow)
    # The output is opened first, so that a bad one costs no work.
    with writer_sparing(found, [model_path, files_from], force).open(output) as file:
        placed, failed = map_images(found, options, file, format, runner)
        if not placed:
            print_json(failed if as_json else (), _KEYS)
            raise ImageError("there is no readable image to draw")
    for report in placed:
        report.output = output
    if as_json:
        print_json(placed + failed, _KEYS)
    groups = [report.details["group"] for report in placed]
    display.tell(f"Drew {output}: {_summary(groups)}")
    if remark := _lack_of_structure(groups):
        display.tell(remark)
    display.finish()


def _lack_of_structure(groups: list[int]) -> str | None:
    """Fewer than two groups sort nothing, however the picture may seem to fall into clumps."""
    found, strays = len(set(groups) - {-1}), groups.count(-1)
    if found > 1 or len(groups) < 2:
        return None
    if 2 * strays > len(groups):
        return (
            "Found no structure: most of these images are unlike any others. "
            "A larger --radius may group them."
        )
    return (
        "Found no structure: to a codec these images are of one kind, and subjects are not "
        "recognised. A smaller --radius may part them, and `imgcomp outliers` ranks the odd ones."
    )


def _summary(groups: list[int]) -> str:
    """Such as "40 images, 2 groups (30 + 9), 1 in none"."""
    counts = Counter(groups)
    strays = counts.pop(-1, 0)
    sizes = [f"{size:,}" for _, size in counts.most_common(_GROUPS_TOLD)]
    sizes += ["..."] * (len(counts) > _GROUPS_TOLD)
    text = f"{counted(len(groups), 'image')}, {counted(len(counts), 'group')}"
    text += f" ({' + '.join(sizes)})" if len(counts) > 1 else ""
    return text + (f", {strays:,} in none" if strays else "")
