"""A run of `inspect`."""

from pathlib import PurePath

from imgcomp.analysis.arguments import find_named, open_named
from imgcomp.analysis.inspection.example import work_example
from imgcomp.analysis.inspection.portrait import portrait_of
from imgcomp.analysis.inspection.sheet import draw_model
from imgcomp.batch.outputs.writer import writer_sparing
from imgcomp.batch.report import Report
from imgcomp.formats.builtin import builtin_model
from imgcomp.formats.model import Model, load_model
from imgcomp.options import EncodeOptions
from imgcomp.pipeline.registry import coder_for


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
    model = builtin_model() if model_path is None else load_model(model_path)
    report, example = Report(model_path or "built-in", output=output, model=model.id), None
    if model.kind == "exact" and image is None:
        from imgcomp.analysis.inspection.exact_sheet import contents_of, draw_exact_model

        with writer_sparing([], [model_path], force).open(output) as file:
            draw_exact_model(file, format, model)
            report.bytes, report.details = file.tell(), {"holds": contents_of(model)}
        return model, report
    coder_for(model)
    portrait = portrait_of(model)
    options.check_method(model.method)
    found = [] if image is None else [find_named("image", image)]
    with writer_sparing(found, [model_path], force).open(output) as file:
        for item in found:
            with open_named("image", item, max_pixels) as source:
                example = work_example(portrait, source, options, threads, report)
        draw_model(file, format, portrait, example, image and PurePath(image).name)
        report.bytes = file.tell()
    return model, report
