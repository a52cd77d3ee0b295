"""The output of `status`, `doctor` and `clean`."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.console import Console
from rich.filesize import decimal
from rich.text import Text

from perfbisect.progress import counted, duration
from perfbisect.report.text import plain
from perfbisect.workflows.doctor import Check
from perfbisect.workflows.upkeep import JobSummary

_LEVEL_STYLES = {"ok": "green", "note": "yellow", "missing": "red"}


def print_jobs(console: Console, jobs: Sequence[JobSummary]) -> None:
    if not jobs:
        console.print("No jobs yet. Begin one with `perfbisect start --good REV --bad REV`.")
        return
    for job in jobs:
        row, totals = job.row, job.totals
        cost = f"{counted(totals.builds, 'build')} and {counted(totals.runs, 'run')} in {duration(row.seconds)}"
        title = plain(f"{row.id:>3}  {row.good or '?'}..{row.bad}  ")
        console.print(Text.assemble((title, "bold"), plain(job.state)), no_wrap=True, overflow="ellipsis")
        console.print(
            plain(f"     {datetime.fromtimestamp(row.started):%Y-%m-%d %H:%M}, {cost}, in {row.repository}"),
            style="dim",
            soft_wrap=True,
        )


def print_checks(console: Console, checks: Sequence[Check]) -> None:
    for check in checks:
        level = (f"{check.level:9}", _LEVEL_STYLES[check.level])
        console.print(Text.assemble(level, (f"{check.name:14}", "bold"), plain(check.detail)), soft_wrap=True)


def print_freed(console: Console, sizes: Mapping[str, int], dry_run: bool) -> None:
    for name, size in sizes.items():
        console.print(f"{decimal(size):>10}  {plain(name)}")
    console.print(f"{'Would free' if dry_run else 'Freed'} {decimal(sum(sizes.values()))}.")
