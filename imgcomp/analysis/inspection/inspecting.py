"""A run of `inspect`."""

from pathlib import PurePath

from imgcomp.analysis.arguments import find_named, lossy_model, open_named
from imgcomp.analysis.inspection.example import work_example
from imgcomp.analysis.inspection.portrait import portrait_of
from imgcomp.analysis.inspection.sheet import draw_model
from imgcomp.batch.outputs.writer import writer_sparing
from imgcomp.batch.report import Report
from imgcomp.formats.model import Model
from imgcomp.options import EncodeOptions


def inspect_model(
    model_path: str | None,
    image: str | None,
    options: EncodeOptions,
    output: str,
    format: str,
    *,
    threads: int,
    force: bool,
    max_pixels: int,
) -> tuple[Model, Report]:
    """Draw the model, or the built-in one, and what it makes of `image` with these `options`."""
    model = lossy_model(model_path)
    portrait = portrait_of(model)
    options.check_method(model.method)
    found = [] if image is None else [find_named("image", image)]
    report, example = Report(model_path or "built-in", output=output, model=model.id), None
    with writer_sparing(found, [model_path], force).open(output) as file:
        for item in found:
            with open_named("image", item, max_pixels) as source:
                example = work_example(portrait, source, options, threads, report)
        draw_model(file, format, portrait, example, image and PurePath(image).name)
        report.bytes = file.tell()
    return model, report
