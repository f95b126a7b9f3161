"""`imgcomp restore`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.errors import OptionError
from imgcomp.options import AUTO, DEFAULT_MAX_PIXELS
from imgcomp.threads import thread_count
from imgcomp.wording import time_text

_MOST_NOISE = 65535


def restore(
    model_path: Annotated[
        str,
        shared.model_option(
            help="A model trained with --method autoencoder --variant denoising, "
            "or with --method som or kmeans.",
        ),
    ],
    output: Annotated[
        str,
        shared.output_option(help="A file, a folder, or - for standard output."),
    ],
    inputs: shared.Inputs = None,
    mask: Annotated[
        str | None,
        Option(
            metavar="IMAGE",
            help="An image of the same size that marks the holes to fill with non-zero pixels.",
        ),
    ] = None,
    noise: Annotated[
        str | None,
        Option(
            metavar="SIGMA",
            help="The noise's standard deviation in sample values, or auto to measure it. "
            "Default: auto, but 0 with --mask.",
        ),
    ] = None,
    format: Annotated[
        str | None,
        Option(metavar="EXT", help="Write this format, such as png or tif, not the source's."),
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
    """Remove noise from images, or fill holes in them.

    \b
    Examples:
      imgcomp restore noisy -m denoiser.imgm -o clean
      imgcomp restore scratched.png -m denoiser.imgm --mask scratches.png -o mended.png
    """
    sigma = _sigma(noise if noise is not None else AUTO if mask is None else "0")
    threads = thread_count(jobs)
    shared.check_scheduler(scheduler, jobs, output, *inputs or ())
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.analysis.restore.restoring import RestoreOptions, restore_images
    from imgcomp.analysis.running import Runner
    from imgcomp.batch.jobs.decoding import asked_extension
    from imgcomp.batch.plan import choose_place
    from imgcomp.batch.report import Report, Status
    from imgcomp.batch.tasks import Place
    from imgcomp.cli.display import Display

    place = choose_place(selection, output)
    if place is Place.STREAM:
        shared.check_standard_output(as_json)
    extension = asked_extension(format, output, place)
    options = RestoreOptions(model_path, mask, sigma, extension, force, resume, max_pixels)
    display = Display(as_json=as_json, quiet=quiet)
    measured: set[float] = set()

    def note(report: Report | None) -> None:
        if report is not None and report.status is Status.OK:
            measured.add(round(report.details["noise"], 1))
            if report.reason:
                display.tell(f"{report.input}: {report.reason}")

    restore_images(selection, output, options, Runner(threads, scheduler, display.follow), note)
    display.tell(f"{display.tally('restored')} in {time_text(display.seconds)}")
    if measured and sigma is None:
        extremes = " to ".join(map(str, sorted({min(measured), max(measured)})))
        display.tell(f"The noise measured {extremes}; --noise sets another strength.")
    display.finish()


def _sigma(text: str) -> float | None:
    if text == AUTO:
        return None
    with suppress(ValueError):
        if 0 <= (sigma := float(text)) <= _MOST_NOISE:
            return sigma
    raise OptionError(f"--noise must be from 0 to {_MOST_NOISE}, or {AUTO}, not {text!r}")
