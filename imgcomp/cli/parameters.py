"""The arguments and options that several commands share."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from imgcomp.cli.help import INPUTS, LEARNING, MACHINE, OUTPUTS
from imgcomp.errors import OptionError
from imgcomp.inputs.item import STANDARD_STREAM
from imgcomp.inputs.walk import Selection, read_list
from imgcomp.options import METHODS, OPTION_NAMES, VARIANTS

_learning = partial(Option, rich_help_panel=LEARNING)
_input = partial(Option, rich_help_panel=INPUTS)
_output = partial(Option, rich_help_panel=OUTPUTS)
_machine = partial(Option, rich_help_panel=MACHINE)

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
ModelPath = Annotated[
    str | None, Option("-m", "--model", metavar="MODEL", help="A model file from `imgcomp train`.")
]
FilesFrom = Annotated[
    str | None,
    _input(metavar="FILE", help="Read more inputs from this list, one a line; - for a pipe."),
]
Null = Annotated[
    bool, _input("-0", "--null", help="The list's names end in NUL bytes, as from find -print0.")
]
Exclude = Annotated[
    list[str] | None,
    _input(metavar="GLOB", help="Leave out matching files and folders. Repeatable."),
]
MaxPixels = Annotated[
    int, _input(min=1, metavar="N", help="Refuse any image with more pixels in one page.")
]
Force = Annotated[bool, _output("-f", "--force", help="Replace existing outputs.")]
Resume = Annotated[
    bool, _output("--resume", help="Continue an earlier run, skipping what it finished.")
]
Json = Annotated[bool, _output("--json", help="Print a line of JSON for each file.")]
Quiet = Annotated[bool, _output("--quiet", help="Print only errors.")]
Peak = Annotated[
    int | None,
    _output(metavar="N", help="The peak in the PSNR of 16-bit images. Default: from their range."),
]
Jobs = Annotated[
    int | None, _machine("-j", "--jobs", metavar="N", help="Use this many cores. Default: all.")
]
Scheduler = Annotated[
    str | None,
    _machine(metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files."),
]
Device = Annotated[
    str | None, _machine(help="auto (the default), cpu or cuda. The mixture runs only on the CPU.")
]


def _number(text: str) -> int | float | str:
    """Other text is left for the options to accept or refuse."""
    with suppress(ValueError):
        return int(text) if text.isdecimal() else float(text)
    return text


Components = Annotated[
    Any,
    _learning(
        parser=_number,
        metavar="L",
        help="For pca, gha and autoencoder: how many numbers describe a block; or, below 1, the "
        "share of the variance that they must keep.",
    ),
]
CodebookSize = Annotated[
    Any,
    _learning(
        parser=_number, metavar="K", help="For kmeans and som: the number of codewords, or auto."
    ),
]
Variant = Annotated[
    str | None, _learning(help=f"For autoencoder: which kind to train: {', '.join(VARIANTS)}.")
]
BlockSize = Annotated[
    int | None,
    _learning(metavar="N", help="A block's side in pixels, 4 to 32. Default: 8. Not for mixture."),
]
Epochs = Annotated[
    int | None, _learning(metavar="N", help="Passes over the training sample. Not for pca.")
]
LearningRate = Annotated[
    float | None,
    _learning(metavar="RATE", help="The size of the first update. Not for pca or kmeans."),
]
Seed = Annotated[int | None, _learning(metavar="N", help="Seeds all random choices. Default: 0.")]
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


def check_output(selection: Selection, output: str | None, as_json: bool) -> None:
    if output == STANDARD_STREAM or (output is None and selection.is_standard_input):
        check_standard_output(as_json)


def check_standard_output(as_json: bool) -> None:
    """Raise unless binary data may go to standard output."""
    if as_json:
        raise OptionError("--json and the output cannot share standard output; give -o a file")
    if sys.stdout.isatty():
        raise OptionError(
            f"standard output (-o {STANDARD_STREAM}) is a terminal; redirect it, or give -o a file"
        )
