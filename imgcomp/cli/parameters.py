"""The arguments and options that several commands share."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from imgcomp.cli.expansion import with_globs_expanded
from imgcomp.cli.help import INPUTS, LEARNING, MACHINE, OUTPUTS
from imgcomp.errors import OptionError
from imgcomp.inputs.item import STANDARD_STREAM
from imgcomp.inputs.walk import Selection, read_list
from imgcomp.options import METHODS, OPTION_NAMES, VARIANTS

_learning = partial(Option, rich_help_panel=LEARNING)
_input = partial(Option, rich_help_panel=INPUTS)
_output = partial(Option, rich_help_panel=OUTPUTS)
_machine = partial(Option, rich_help_panel=MACHINE)
output_option = partial(Option, "-o", "--output", metavar="OUT")
model_option = partial(Option, "-m", "--model", metavar="MODEL")

Inputs = Annotated[
    list[str] | None,
    Argument(
        metavar="INPUT...",
        help="Files, folders, packs, tar or zip archives, URLs, or - for standard input.",
    ),
]
NeededModel = Annotated[
    str | None,
    model_option(help="The trained model that the files need, if it is not kept with them."),
]
FilesFrom = Annotated[
    str | None,
    _input(metavar="FILE", help="Read more inputs from FILE, one a line; - for standard input."),
]
Null = Annotated[
    bool, _input("-0", "--null", help="The list's names end in NUL bytes, as from find -print0.")
]
Exclude = Annotated[
    list[str] | None,
    _input(metavar="GLOB", help="Leave out matching files and folders. Repeatable."),
]
MaxPixels = Annotated[
    int,
    _input(
        min=1,
        metavar="N",
        help="Refuse a page of over N pixels. Unless N is under the default, encode, decode and "
        "verify take a tiled or uncompressed page of any size.",
    ),
]
Axes = Annotated[
    str | None,
    _input(
        metavar="ZYX",
        help="The axes of .npy arrays, a letter each: T and Z for pages, Y for rows, X for "
        "columns, C for channels. Default for three: ZYX if the first is shorter than the last, "
        "else YXC.",
    ),
]
Force = Annotated[bool, _output("-f", "--force", help="Replace existing outputs.")]
Resume = Annotated[
    bool, _output("--resume", help="Continue an earlier run, skipping what it finished.")
]
Json = Annotated[bool, _output("--json", help="Print a line of JSON for each file.")]
Quiet = Annotated[bool, _output("--quiet", help="Print only errors.")]
Peak = Annotated[
    float | None,
    _output(
        metavar="N",
        help="The peak in the PSNR of samples of over 8 bits. Default: from their range.",
    ),
]
Jobs = Annotated[
    int | None, _machine("-j", "--jobs", metavar="N", help="Use this many cores. Default: all.")
]
Effort = Annotated[
    int | None,
    _machine(metavar="N", help="From 1 (fastest) to 5 (smallest files). Default: 3."),
]
Scheduler = Annotated[
    str | None,
    _machine(metavar="ADDRESS", help="Run on this Dask cluster, which must see the same files."),
]
Device = Annotated[
    str | None,
    _machine(
        metavar="NAME", help="auto (the default), cpu or cuda. The mixture runs only on the CPU."
    ),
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
    str | None,
    _learning(metavar="NAME", help=f"For autoencoder, the kind to train: {', '.join(VARIANTS)}."),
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
    _learning(metavar="RATE", help="The initial learning rate. Not for pca or kmeans."),
]
Seed = Annotated[int | None, _learning(metavar="N", help="Seeds all random choices. Default: 0.")]
FIXED_RATE_HELP = "Spend the same bits on every block. Not for the default method, mixture."
TUNE_HELP = "What the encoder aims for: psnr (the default) or perceptual."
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
    return Selection(with_globs_expanded(inputs or ()), listed, exclude or ())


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
