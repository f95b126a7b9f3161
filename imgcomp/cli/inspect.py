"""`imgcomp inspect`."""

from dataclasses import replace
from pathlib import PurePath
from typing import Annotated

from typer import Argument, Option

from imgcomp.cli import parameters as shared
from imgcomp.cli.analysing import PicturePath, checked_model, picture_format, writer_sparing
from imgcomp.errors import OptionError
from imgcomp.options import DEFAULT_MAX_PIXELS, DEFAULT_QUALITY, EncodeOptions
from imgcomp.threads import thread_count


def inspect(
    output: PicturePath,
    model_path: Annotated[
        str | None, Argument(metavar="[MODEL]", help="A trained model. Default: the built-in one.")
    ] = None,
    image: Annotated[
        str | None,
        Option("--image", metavar="IMAGE", help="Also show this image, rebuilt and quantised."),
    ] = None,
    quality: Annotated[
        float | None, Option("-q", "--quality", help="Of the quantised image. Default: 70.")
    ] = None,
    psnr: Annotated[float | None, Option(metavar="DB", help="Its lowest PSNR.")] = None,
    bpp: Annotated[float | None, Option(help="Its most bits per pixel.")] = None,
    ratio: Annotated[float | None, Option(help="Its lowest ratio to the raw samples.")] = None,
    fixed_rate: Annotated[
        bool, Option("--fixed-rate", help="Spend the same bits on each of its blocks.")
    ] = False,
    peak: shared.Peak = None,
    force: shared.Force = False,
    max_pixels: shared.MaxPixels = DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    as_json: shared.Json = False,
    quiet: shared.Quiet = False,
) -> None:
    """Draw what a model learned, and what it makes of an image."""
    options = EncodeOptions(**shared.option_values(locals()))
    threads, format = thread_count(jobs), picture_format(output, as_json)
    if image is None and (options != EncodeOptions() or max_pixels != DEFAULT_MAX_PIXELS):
        raise OptionError("a target, --fixed-rate, --peak and --max-pixels need --image")
    if (quality, psnr, bpp, ratio) == (None,) * 4:  # or a deep image would stay exact
        options = replace(options, quality=DEFAULT_QUALITY)

    from imgcomp.analysis.example import work_example
    from imgcomp.analysis.inspection import draw_model
    from imgcomp.analysis.named import find_named, open_named
    from imgcomp.batch.report import Report
    from imgcomp.cli.display import Display

    model = checked_model(model_path)
    options.check_method(model.method)
    found = [] if image is None else [find_named("--image", image)]
    report, example = Report(model_path or "built-in", output=output, model=model.id), None
    with writer_sparing(found, [model_path], force).open(output) as file:
        for item in found:
            with open_named("--image", item, max_pixels) as source:
                example = work_example(model, source, options, threads, report)
        draw_model(file, format, model, example, image and PurePath(image).name)
        report.bytes = file.tell()
    display = Display(as_json=as_json, quiet=quiet)
    display.add(report)
    display.tell(f"Drew {model.method} model {model.id}: {output}")
