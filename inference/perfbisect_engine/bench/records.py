"""A result under llama-bench's field names, and llama-bench's four ways of printing results."""

import csv
import json
import time
from collections.abc import Callable, Collection, Iterable
from operator import itemgetter
from statistics import fmean, stdev
from textwrap import indent
from typing import Any, TextIO

from perfbisect_engine import cpus
from perfbisect_engine.bench.limits import Limits
from perfbisect_engine.bench.timing import Test
from perfbisect_engine.context import Context

Record = dict[str, Any]
Column = tuple[str, int, Callable[[Record], object]]
"""Heading, width (negative to align left) and cell."""

OPTIONAL_COLUMNS = {
    "n_threads_running": "running",
    "n_batch": "n_batch",
    "n_ubatch": "n_ubatch",
    "n_parallel": "parallel",
    "cpu_mask": "cpu_mask",
}
"""The table shows these fields only on request, under these headings."""


def record(context: Context, test: Test, settings: Record, samples: list[int], limits: Limits | None) -> Record:
    model, rates = context.model, [1e9 * test.tokens / sample for sample in samples]
    fields = {
        "build_commit": "unknown",
        "build_number": 0,
        "cpu_info": cpus.cpu_name(),
        "gpu_info": "",
        "backends": "BLAS" if context.uses_blas else "CPU",
        "isa": model.isa,
        "model_filename": str(model.file),
        "model_type": model.description,
        "model_size": model.size,
        "model_n_params": model.parameters,
        **settings,
        "n_threads_running": context.pool.size,
        "type_k": "f16",
        "type_v": "f16",
        "n_gpu_layers": 0,
        "n_prompt": test.n_prompt,
        "n_gen": test.n_gen,
        "n_depth": test.depth,
        "n_parallel": test.sequences,
        "test_time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "avg_ns": round(fmean(samples)),
        "stddev_ns": round(_spread(samples)),
        "avg_ts": round(fmean(rates), 6),
        "stddev_ts": round(_spread(rates), 6),
    }
    if limits:
        shares = (round(1e9 * least / fmean(samples), 4) for least in limits.least_seconds(context, test))
        fields |= dict(zip(("compute_share", "bandwidth_share"), shares, strict=True))
    return fields | {"samples_ns": samples, "samples_ts": [round(rate, 4) for rate in rates]}


def _spread(values: Collection[float]) -> float:
    return stdev(values) if len(values) > 1 else 0


def write(records: Iterable[Record], style: str, shown: Collection[str], out: TextIO) -> None:
    """Each record as soon as it is there."""
    if style == "json":
        _write_array(records, out)
        return
    for index, each in enumerate(records):
        if style == "md":
            _write_row(each, _columns(each, shown), not index, out)
        elif style == "csv":
            scalars = {name: value for name, value in each.items() if not isinstance(value, list)}
            out.write("" if index else ",".join(scalars) + "\n")
            row = (int(value) if isinstance(value, bool) else value for value in scalars.values())
            csv.writer(out, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(row)
        else:
            out.write(json.dumps(each) + "\n")
        out.flush()


def _write_array(records: Iterable[Record], out: TextIO) -> None:
    """An array that was opened is closed, even after an error or Ctrl-C."""
    opened = False
    try:
        for each in records:
            lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in each.items())
            print(
                "," if opened else "[", f"  {{\n{indent(lines, '    ')}\n  }}", sep="\n", end="", file=out, flush=True
            )
            opened = True
    finally:
        if opened:
            print("\n]", file=out, flush=True)


def _columns(first: Record, shown: Collection[str]) -> list[Column]:
    def share(name: str) -> Column:
        return name, 9, lambda r: f"{r[f'{name}_share']:.0%}"

    return [
        ("model", -30, itemgetter("model_type")),
        ("size", 10, lambda r: _scaled(r["model_size"], ("MiB", 2**20), ("GiB", 2**30))),
        ("params", 10, lambda r: _scaled(r["model_n_params"], ("M", 10**6), ("B", 10**9))),
        ("backend", -10, itemgetter("backends")),
        ("threads", 7, itemgetter("n_threads")),
        *((heading, 8, itemgetter(name)) for name, heading in OPTIONAL_COLUMNS.items() if name in shown),
        ("test", 15, lambda r: Test(r["n_prompt"], r["n_gen"], r["n_depth"])),
        *(share(name) for name in ("compute", "bandwidth") if f"{name}_share" in first),
        ("t/s", 20, lambda r: f"{r['avg_ts']:.2f} ± {r['stddev_ts']:.2f}"),
    ]


def _scaled(amount: int, small: tuple[str, int], large: tuple[str, int]) -> str:
    unit, size = large if amount >= large[1] else small
    return f"{amount / size:.2f} {unit}"


def _write_row(each: Record, columns: list[Column], with_headings: bool, out: TextIO) -> None:
    headings = [heading for heading, _, _ in columns]
    rule = ["-" * -width if width < 0 else "-" * (width - 1) + ":" for _, width, _ in columns]
    for row in [headings, rule] * with_headings + [[str(cell(each)) for _, _, cell in columns]]:
        cells = ("%*s" % (width, text) for (_, width, _), text in zip(columns, row, strict=True))  # noqa: UP031
        out.write(f"| {' | '.join(cells)} |\n")
