"""The table of ratio and PSNR, and the sums below it."""

from imgcomp.api.container import Fidelity
from imgcomp.batch.report import Report, Status, Totals
from imgcomp.cli.display import Display
from imgcomp.wording import counted, printable, saving_text, size_text


def show_table(display: Display) -> None:
    reports = [report for report in display.first_reports if report.status is not Status.ERROR]
    if display.quiet or display.as_json or not reports:
        return
    from rich import box  # only here, since `decode` has no table
    from rich.table import Column, Table

    numbers = ("source", "output", "ratio", "bpp", "PSNR")
    table = Table(
        Column("file", overflow="fold"),
        Column("status", no_wrap=True),
        *(Column(name, justify="right", no_wrap=True) for name in numbers),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for report in reports:
        table.add_row(printable(report.input), report.status, *_figures(report))
    # In a log or a pipe nothing limits the width, and a folded name could not be searched for.
    if not display.console.is_terminal:
        display.console.width = 10_000
    display.console.print(table)
    if unlisted := display.totals.statuses.total() - len(display.first_reports):
        display.tell(f"... and {unlisted:,} more; --json lists every file")


def saving_line(source_bytes: int, output_bytes: int, model_bytes: int) -> str:
    model = f", counting {size_text(model_bytes)} of model" if model_bytes else ""
    return saving_text(source_bytes, output_bytes + model_bytes) + model


def fidelity_line(totals: Totals) -> str:
    same_bytes, same_samples, lossy = (totals.fidelities[kind] for kind in Fidelity)
    return (
        f"{same_bytes:,} with the same bytes, {same_samples:,} with the same samples, "
        f"{lossy:,} lossy; {totals.renamed:,} renamed on decoding"
    )


def quality_line(totals: Totals) -> str:
    ratio = f"Ratio {totals.raw_bytes / totals.image_bytes:.1f}:1 against raw samples"
    if not totals.lossy_count:
        return ratio
    mean = totals.psnr_sum / totals.lossy_count
    return f"{ratio}; PSNR mean {mean:.2f} dB, lowest {totals.lowest_psnr:.2f} dB"


def resizing_line(totals: Totals) -> str:
    line = f"Resized {counted(totals.resized, 'image')}"
    line += "; the PSNR is against the resized pixels" * bool(totals.resized and totals.lossy_count)
    larger = f". {totals.oversized:,} could not be resized; --json gives each one's reason"
    return line + larger * bool(totals.oversized)


def _figures(report: Report) -> list[str]:
    exact = "resized" if report.resized_from else "exact" if report.max_error == 0 else ""
    return [
        "" if report.source_bytes is None else size_text(report.source_bytes),
        "" if report.bytes is None else size_text(report.bytes),
        "" if report.ratio is None else f"{report.ratio:.1f}",
        "" if report.bpp is None else f"{report.bpp:.3f}",
        exact if report.psnr is None else f"{report.psnr:.2f} dB",
    ]
