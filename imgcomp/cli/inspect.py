"""`imgcomp inspect`."""

from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.analysing import PicturePath, picture_format
from imgcomp.errors import OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS, DEFAULT_QUALITY, EncodeOptions
from imgcomp.threads import thread_count


def inspect(
    output: PicturePath,
    model_path: Annotated[
        str | None,
        Argument(metavar="[MODEL]", help="The model to draw. Default: the built-in one."),
    ] = None,
    image: Annotated[
        str | None,
        Option(
            "--image",
            metavar="IMAGE",
            help="Also show this image rebuilt from a few components, and as really coded.",
        ),
    ] = None,
    quality: Annotated[
        float | None,
        Option(
            "-q",
            "--quality",
            metavar="Q",
            help="Code --image at this quality, 0 to 100. Default: 70.",
        ),
    ] = None,
    psnr: Annotated[
        float | None, Option(metavar="DB", help="Code --image to at least this PSNR.")
    ] = None,
    bpp: Annotated[
        float | None, Option(metavar="B", help="Code --image in at most this many bits per pixel.")
    ] = None,
    ratio: Annotated[
        float | None,
        Option(
            metavar="R", help="Code --image at least this many times smaller than its raw samples."
        ),
    ] = None,
    fixed_rate: Annotated[
        bool,
        Option(
            "--fixed-rate", help="Spend the same bits on each block of --image. Not for mixture."
        ),
    ] = False,
    peak: shared.Peak = None,
    force: shared.Force = False,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Draw what a model learned, and what it makes of an image.

    \b
    Examples:
      imgcomp inspect photos.imgm -o model.png
      imgcomp inspect pca.imgm --image cat.png --ratio 10 --fixed-rate -o cat.pdf
    """
    options = EncodeOptions(**shared.option_values(locals()))
    threads, format = thread_count(jobs), picture_format(output, as_json)
    if image is None and (options != EncodeOptions() or max_pixels != DEFAULT_MAX_PIXELS):
        raise OptionError("a target, --fixed-rate, --peak and --max-pixels need --image")
    if (quality, psnr, bpp, ratio) == (None,) * 4:  # or a deep image would stay exact
        options = replace(options, quality=DEFAULT_QUALITY)

    from imgcomp.analysis.inspection.inspecting import inspect_model
    from imgcomp.cli.display import Display

    model, report = inspect_model(
        model_path,
        image,
        options,
        output,
        format,
        threads=threads,
        force=force,
        max_pixels=max_pixels,
    )
    display = Display(as_json=as_json, quiet=quiet)
    display.add(report)
    display.tell(f"Drew {model.method} model {model.id}: {output}")
    for kind, held in (report.details or {}).get("holds", {}).items():
        display.tell(f"For {kind}: {held}.")
