"""What `eval`, `inspect`, `outliers` and `map` share."""

import json
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from imgcomp.cli.parameters import check_standard_output
from imgcomp.errors import OptionError
from imgcomp.inputs.item import STANDARD_STREAM, Input, identity

if TYPE_CHECKING:
    from imgcomp.batch.outputs.writer import Writer
    from imgcomp.batch.report import Report
    from imgcomp.batch.tasks import Task
    from imgcomp.cli.display import Display
    from imgcomp.formats.model import Model

PicturePath = Annotated[
    str,
    Option(
        "-o",
        "--output",
        metavar="PICTURE.png",
        help="The picture: .png, .svg, .pdf, or - for PNG on standard output.",
    ),
]


def picture_format(output: str, as_json: bool) -> str:
    if output == STANDARD_STREAM:
        check_standard_output(as_json)
        return "png"
    if not output.lower().endswith((".png", ".svg", ".pdf")):
        raise OptionError("-o needs the name of a .png, .svg or .pdf file")
    return output[-3:].lower()


def checked_model(path: str | None) -> "Model":
    """The model at `path`, or the built-in one. A damaged one fails here, not on each image."""
    from imgcomp.formats.builtin import builtin_model
    from imgcomp.formats.model import load_model
    from imgcomp.pipeline.registry import coder_for

    model = builtin_model() if path is None else load_model(path)
    coder_for(model)
    return model


def writer_sparing(inputs: Iterable[Input], others: Iterable[str | None], force: bool) -> "Writer":
    """`others` are the paths of further files that were read, such as models."""
    from imgcomp.batch.outputs.writer import Writer

    read = [identity(Path(path).stat()) for path in others if path and Path(path).is_file()]
    return Writer(force, protected={*read, *(item.identity for item in inputs)})


def gather(
    display: "Display",
    stage: str,
    tasks: Sequence["Task"],
    results: Generator["Report | None", None, None],
) -> tuple[list[tuple["Task", "Report"]], list["Report"]]:
    """The tasks that succeeded, with their reports; and the reports of the others."""
    from imgcomp.batch.report import Status

    reports: list[Report | None] = []
    display.follow(stage, len(tasks), results, reports.append)
    pairs = [
        (task, report)
        for task, report in zip(tasks, reports, strict=True)
        if report is not None and not report.is_warning
    ]
    return (
        [(task, report) for task, report in pairs if report.status is Status.OK],
        [report for _, report in pairs if report.status is not Status.OK],
    )


def print_json(reports: Iterable["Report"], keys: Sequence[str]) -> None:
    """Every line has the `keys`, which are null for a file that failed."""
    for report in reports:
        print(json.dumps(report.to_json() | {key: report.details.get(key) for key in keys}))
