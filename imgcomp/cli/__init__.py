"""The command line: the only code that prints.

Commands import what they need when they run, so that `--help` and completion start at once.
"""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from imgcomp import __version__
from imgcomp.atomic import abandon_outputs
from imgcomp.cli.expansion import with_home_expanded
from imgcomp.cli.help import GroupedCommand
from imgcomp.cli.text import say
from imgcomp.errors import Error, OptionError

COMMANDS = (
    *("train", "encode", "decode", "verify", "info", "repair"),
    *("eval", "inspect", "outliers", "map", "restore"),
)
_INTERRUPTED = 130
_ALLOCATIONS_PER_COLLECTION = 50_000  # imports make many objects and little garbage


def _app(arguments: Sequence[str]) -> typer.Typer:
    """Only the command that is named, if one is: the others would take time to import and build."""
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_program)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name, cls=GroupedCommand)(getattr(import_module(f"imgcomp.cli.{name}"), name))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"imgcomp {__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Compress images with codecs learned from your own. Exact unless you ask for loss."""


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe's encoding lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = with_home_expanded(sys.argv[1:]) if arguments is None else arguments
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # spares a last collection of all that numba has loaded
    try:
        with warnings.catch_warnings():  # such as Pillow's on odd EXIF, which is carried unread
            warnings.filterwarnings("ignore", module="PIL|tifffile|imagecodecs|.*images.npy")
            # Given the arguments, typer leaves their globs alone, which are options' values too.
            _app(arguments)(arguments, prog_name="imgcomp")
    except (Error, OSError) as error:
        say(f"imgcomp: {error}")
        sys.exit(2 if isinstance(error, OptionError) else 1)
    except SystemExit as leaving:
        if leaving.code != _INTERRUPTED:
            raise
        # A running kernel cannot be stopped, and an ordinary exit would wait for it.
        abandon_outputs()
        say("imgcomp: interrupted")
        os._exit(_INTERRUPTED)
