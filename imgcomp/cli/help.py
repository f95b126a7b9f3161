"""A command's help: its options under headings, and its examples last."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

# Headings, in the order in which they are shown. Options without one come first.
LOSS = "Loss (exact unless one of these, or a lossy model, is given)"
TARGET = "What is compared"
KEEPING = "What is kept"
LEARNING = "Learning"
INPUTS = "Inputs"
OUTPUTS = "Outputs and reports"
MACHINE = "Speed and hardware"
_HEADINGS = ("Arguments", "Options", LOSS, TARGET, KEEPING, LEARNING, INPUTS, OUTPUTS, MACHINE)
_EXAMPLES = "\b\nExamples:"  # a docstring's last paragraph; the \b keeps its lines unwrapped


class GroupedCommand(TyperCommand):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.help, heading, examples = (self.help or "").partition(_EXAMPLES)
        self.epilog = heading + examples
        self.short_help = self.help  # or the list of commands would cut it off

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(str(one.metavar) for one in self.params if _is_argument(one))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for parameter in self.get_params(ctx):
            if _is_argument(parameter):  # typer would add its Python type
                text = getattr(parameter, "help", "") or ""  # a new click loses an old typer's
                groups["Arguments"].append((str(parameter.metavar), text))
            elif record := parameter.get_help_record(ctx):
                groups[getattr(parameter, "rich_help_panel", None) or "Options"].append(record)
        for heading in sorted(groups, key=_HEADINGS.index):
            with formatter.section(heading):
                formatter.write_dl(groups[heading])


def _is_argument(parameter: Any) -> bool:
    return parameter.param_type_name == "argument"
