"""What `inspect`, `outliers` and `map` share."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

from imgcomp.cli.parameters import check_standard_output, output_option
from imgcomp.errors import OptionError
from imgcomp.formats.names import refuse_unsupported_output
from imgcomp.inputs.item import STANDARD_STREAM

if TYPE_CHECKING:
    from imgcomp.batch.report import Report

PicturePath = Annotated[
    str,
    output_option(
        metavar="PICTURE.png",
        help="Where to draw: a .png, .svg or .pdf file, or - for a PNG on standard output.",
    ),
]


def picture_format(output: str, as_json: bool) -> str:
    if output == STANDARD_STREAM:
        check_standard_output(as_json)
        return "png"
    refuse_unsupported_output(output)
    if not output.lower().endswith((".png", ".svg", ".pdf")):
        raise OptionError("-o needs the name of a .png, .svg or .pdf file")
    return output[-3:].lower()


def print_json(reports: Iterable["Report"], keys: Sequence[str]) -> None:
    """Every line has the `keys`, which are null for a file that failed."""
    for report in reports:
        print(json.dumps(report.to_json() | {key: report.details.get(key) for key in keys}))
