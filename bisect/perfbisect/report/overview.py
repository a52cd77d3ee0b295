"""The output of `status`, `doctor` and `clean`."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from perfbisect.report.text import plain
from perfbisect.workflows.doctor import Check
from perfbisect.workflows.progress import duration
from perfbisect.workflows.upkeep import JobSummary

_LEVEL_STYLES = {"ok": "green", "note": "yellow", "missing": "red"}


def print_jobs(console: Console, jobs: Sequence[JobSummary]) -> None:
    if not jobs:
        console.print("No bisections yet. Begin one with `perfbisect start --good REV --bad REV`.")
        return
    table = Table("Job", "Started", "Repository", "Range", "Builds", "Runs", "Time", "State", box=None, pad_edge=False)
    for job in jobs:
        row = job.row
        started = f"{datetime.fromtimestamp(row.started):%Y-%m-%d %H:%M}"
        span = f"{row.good or '?'}..{row.bad}"
        cells = (
            row.id,
            started,
            row.repository,
            span,
            job.totals.builds,
            job.totals.runs,
            duration(row.seconds),
            job.state,
        )
        table.add_row(*(Text(plain(str(cell)), overflow="fold") for cell in cells))
    console.print(table)


def print_checks(console: Console, checks: Sequence[Check]) -> None:
    for check in checks:
        level = (f"{check.level:9}", _LEVEL_STYLES[check.level])
        console.print(Text.assemble(level, (f"{check.name:14}", "bold"), plain(check.detail)), soft_wrap=True)


def print_freed(console: Console, sizes: Mapping[str, int], dry_run: bool) -> None:
    for name, size in sizes.items():
        console.print(f"{decimal(size):>10}  {plain(name)}")
    console.print(f"{'Would free' if dry_run else 'Freed'} {decimal(sum(sizes.values()))}.")
