"""`imgcomp info`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from imgcomp.cli import parameters as shared
from imgcomp.wording import counted, printable, size_text

if TYPE_CHECKING:
    from imgcomp.batch.report import Report


def info(
    inputs: shared.Inputs = None,
    contents: Annotated[bool, Option("--list", help="Describe each file in a pack.")] = False,
    files_from: shared.FilesFrom = None,
    null: shared.Null = False,
    exclude: shared.Exclude = None,
    as_json: shared.Json = False,
) -> None:
    """Describe .imgc files, packs and models, without decoding them.

    \b
    Examples:
      imgcomp info photos.imgp
      imgcomp info photos.imgp --list --json    # a line for each file in it
    """
    selection = shared.select(inputs, files_from, null, exclude)

    from imgcomp.batch.runs.info import InfoRun
    from imgcomp.cli.display import Display

    run = InfoRun(selection, opens_packs=contents)
    display = Display(as_json=as_json, quiet=True)
    display.follow("Reading", len(run.tasks), run.results(), None if as_json else _show)
    display.finish()


def _show(report: "Report | None") -> None:
    if report is not None and report.details:
        describe = {"model": _model_lines, "container": _image_lines, "pack": _pack_lines}
        lines = describe.get(report.details["type"], _file_lines)(report)
        print(printable(report.input))
        for name, value in lines.items():
            for index, line in enumerate(value if isinstance(value, list) else [value]):
                if line is not None:
                    print(printable(f"  {'' if index else name.replace('_', ' '):<14} {line}"))


def _model_lines(report: "Report") -> dict[str, object]:
    lines = {"model": report.model, "method": report.details["method"], "size": _size(report)}
    for name, note in report.details["notes"].items():
        if name == "summary" and isinstance(note, list):
            lines[name] = note
        elif not isinstance(note, list | dict):
            lines.setdefault(name, note)
    return lines


def _image_lines(report: "Report") -> dict[str, object]:
    details = report.details
    shape, is_array = None, details["axes"] and details["source_format"] in (None, "npy")
    if report.channels and report.pages:
        channels, pages = counted(report.channels, "channel"), counted(report.pages, "page")
        shape = f"{report.width}x{report.height}, {channels}, {pages}"
    return {
        "image": shape,
        "resized_from": report.resized_from and "x".join(map(str, report.resized_from)),
        "samples": details["samples"],
        "array": f"{tuple(details['shape'])}, axes {details['axes']}" if is_array else None,
        "source_format": details["source_format"],
        "fidelity": report.fidelity,
        "error_bound": details["error_bound"] or None,
        "source_size": report.source_bytes and size_text(report.source_bytes),
        "model": report.model and f"{report.model} ({details['model_place']})",
        "method": details["method"],
        "size": _size(report),
        "ratio": report.ratio and f"{report.ratio:.2f}",
        "bpp": report.bpp and f"{report.bpp:.3f}",
        "chunks": details["chunks"] and "x".join(map(str, details["chunks"])),
        "damage": report.reason,
    }


def _pack_lines(report: "Report") -> dict[str, object]:
    details = report.details
    return {
        "images": f"{details['images']:,}",
        "other_files": f"{details['other_files']:,}",
        "duplicates": f"{details['duplicates']:,}" if details["duplicates"] else None,
        "missing_files": details["missing_files"] or None,
        "model": f"{report.model} ({details['model_place']})",
        "method": details["method"],
        "size": _size(report),
        "damage": report.reason,
    }


def _file_lines(report: "Report") -> dict[str, object]:
    return {"carried": _size(report)}


def _size(report: "Report") -> str:
    return f"{report.bytes:,} bytes"
