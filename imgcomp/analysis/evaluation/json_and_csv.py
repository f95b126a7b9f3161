"""What `eval` found, as JSON and CSV: a record for each model or peer and image."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from imgcomp.analysis.evaluation.findings import Findings
from imgcomp.analysis.evaluation.measurement import Result
from imgcomp.batch.report import Report, Status

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def json_lines(findings: Findings) -> Iterator[str]:
    return (json.dumps(record) + "\n" for record in _records(findings))


def csv_text(findings: Findings) -> str:
    """The same fields, with each peer's spread over columns such as `bd_rate_jpeg`."""
    rows = []
    for record in _records(findings):
        for peer, figures in record.pop("against").items():
            record |= {f"{name}_{peer}": figure for name, figure in figures.items()}
        curve = record.pop("curve")
        rows.append(record | {"curve": json.dumps(curve) if curve else None})
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for row in rows for name in row}))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _records(findings: Findings) -> Iterator[dict[str, Any]]:
    codecs = [
        {"model": model.id, "name": name, "method": model.method, "model_bytes": size}
        for name, model in zip(findings.model_names, findings.settings.models, strict=True)
        for size in [len(model.to_bytes())]
    ]
    codecs += [
        {"model": peer, "name": peer, "method": None, "model_bytes": None}
        for peer in findings.settings.peers
    ]
    unscored = dict.fromkeys(findings.settings.metrics)
    for group in findings.collections:
        origin = {"folder": group.name, "images": group.count, "sampled": len(group.chosen)}
        for item in group.chosen:
            if (image := group.measured.get(item.path)) is None:
                continue
            for codec, result in zip(codecs, image.results, strict=True):
                report = Report(item.path, Status.SKIPPED, result.reason, source_bytes=item.size)
                report.set_layout(image.layout)
                report.details = unscored
                if result.point is not None:
                    report.status = Status.OK
                    report.bytes, report.psnr, report.max_error, report.peak = result.point[:4]
                    report.details = dict(result.point.scores)
                yield report.to_json() | codec | origin | _curves(result, image.layout.pixels)
    unknown = dict.fromkeys(["folder", "images", "sampled"]) | unscored | _curves(Result(), 0)
    for report in findings.unmeasured:
        yield from (report.to_json() | codec | unknown for codec in codecs)


def _curves(result: Result, pixels: int) -> dict[str, Any]:
    curve = [
        {
            "bytes": point.bytes,
            "bpp": 8 * point.bytes / pixels,
            "psnr": point.psnr,
            **point.scores,
            "encode_seconds": point.encode_seconds,
            "decode_seconds": point.decode_seconds,
        }
        for point in result.curve
    ]
    against = {
        peer: {
            "bd_rate": found.bd_rate,
            "encode_speedup": found.theirs.encode_seconds / found.ours.encode_seconds,
            "decode_speedup": found.theirs.decode_seconds / found.ours.decode_seconds,
            "low_psnr": found.low,
            "high_psnr": found.high,
        }
        for peer, found in result.against.items()
    }
    for (peer, metric), bd_rate in result.bd_rates.items():
        against.setdefault(peer, {})[f"bd_rate_{metric}"] = bd_rate
    return {"curve": curve, "against": against}


def _inert(value: object) -> object:
    """A spreadsheet would run such text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
