"""The arguments and options that several commands share."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Option

from imgcomp.errors import OptionError
from imgcomp.inputs.item import STANDARD_STREAM
from imgcomp.inputs.walk import Selection, read_list
from imgcomp.options import METHODS, OPTION_NAMES, VARIANTS

Inputs = Annotated[
    list[str] | None,
    Argument(metavar="INPUT...", help="Files, folders, packs, or - for standard input."),
]
Output = Annotated[
    str | None,
    Option(
        "-o",
        "--output",
        metavar="OUT",
        help="A file, folder or pack (.imgp); - for standard output. Default: beside each input.",
    ),
]
ModelPath = Annotated[str | None, Option("-m", "--model", metavar="MODEL", help="A trained model.")]
FilesFrom = Annotated[
    str | None, Option(metavar="FILE", help="Read inputs from a list, one a line; - for a pipe.")
]
Null = Annotated[bool, Option("-0", "--null", help="NUL bytes separate the list's names.")]
Exclude = Annotated[
    list[str] | None, Option(metavar="GLOB", help="Leave out matching files and folders.")
]
Jobs = Annotated[int | None, Option("-j", "--jobs", help="Threads. Default: all cores.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object per file and line.")]
Quiet = Annotated[bool, Option("--quiet", help="Print only errors.")]
Force = Annotated[bool, Option("-f", "--force", help="Replace existing outputs.")]
Resume = Annotated[bool, Option("--resume", help="Skip outputs that are already right.")]
MaxPixels = Annotated[int, Option(min=1, metavar="N", help="Refuse pages with more pixels.")]
Peak = Annotated[int | None, Option(help="The peak value in the PSNR of deep images.")]

Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, which shares the files.")
]
Device = Annotated[str | None, Option(help="auto (default), cpu or cuda.")]


def _number(text: str) -> int | float | str:
    """Other text is left for the options to accept or refuse."""
    with suppress(ValueError):
        return int(text) if text.isdecimal() else float(text)
    return text


Components = Annotated[
    Any,
    Option(
        parser=_number,
        metavar="L",
        help="Basis vectors or latents per block; below 1, the share of variance to keep.",
    ),
]
CodebookSize = Annotated[
    Any, Option(parser=_number, metavar="K", help="Vectors in a kmeans or som codebook, or auto.")
]
Variant = Annotated[str | None, Option(help=f"Of the autoencoder: {', '.join(VARIANTS)}.")]
BlockSize = Annotated[int | None, Option(help="Block side, 4 to 32. Default: 8.")]
Epochs = Annotated[int | None, Option(help="Passes over the training sample.")]
LearningRate = Annotated[float | None, Option(help="The learner's first step size.")]
Seed = Annotated[int | None, Option(help="Seed of all random choices. Default: 0.")]
METHOD_NAMES = ", ".join(METHODS)


def complete_method() -> list[str]:
    return list(METHODS)


def option_values(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's parameters that are given options of training or encoding."""
    given = {name: parameters.get(name) for name in OPTION_NAMES}
    return {name: value for name, value in given.items() if value is not None}


def select(
    inputs: list[str] | None, files_from: str | None, null: bool, exclude: list[str] | None
) -> Selection:
    if null and files_from is None:
        raise OptionError("-0 needs --files-from")
    listed = None if files_from is None else read_list(files_from, null)
    return Selection(inputs or (), listed, exclude or ())


def check_scheduler(scheduler: str | None, jobs: int | None, *streams: str | None) -> None:
    """`streams` are the command's inputs and output."""
    if scheduler is not None and jobs is not None:
        raise OptionError("-j does not apply with --scheduler: the cluster's workers set that")
    if scheduler is not None and STANDARD_STREAM in streams:
        raise OptionError("--scheduler needs files that the cluster can see, not a pipe")


def check_standard_output(as_json: bool) -> None:
    """Raise unless binary data may go to standard output."""
    if as_json:
        raise OptionError("--json and the output cannot share standard output; give -o a file")
    if sys.stdout.isatty():
        raise OptionError(
            f"standard output (-o {STANDARD_STREAM}) is a terminal; redirect it, or give -o a file"
        )
