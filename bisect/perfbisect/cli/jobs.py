"""What the commands that run a job share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from perfbisect.cli.output import INCONCLUSIVE, REGRESSION, Output, measuring

if TYPE_CHECKING:
    from perfbisect.lab.home import Home
    from perfbisect.progress import Progress
    from perfbisect.settings import Settings
    from perfbisect.workflows.stored import Result

fresh_option = click.option("--fresh", is_flag=True, help="Measure again instead of resuming. Builds are reused.")


def run_job(
    settings: "Settings",
    work: Callable[["Home", "Progress"], "Result"],
    gate: bool = False,
    last: Callable[["Result"], str] = lambda _: "",
) -> None:
    """Do the work, show its result, write its report, and exit."""
    output = Output(settings.json_file)

    from perfbisect.lab.home import Home
    from perfbisect.report.dossier import html
    from perfbisect.report.terminal import print_result
    from perfbisect.report.text import plain
    from perfbisect.workflows.dossier import gather
    from perfbisect.workflows.record import to_json
    from perfbisect.workflows.upkeep import keep_within

    home = Home.locate()
    with measuring() as progress:
        result = work(home, progress)
    output.write_json(to_json(result))
    print_result(output.console, result)
    keep_within(home, settings.cache_limit)
    page = write_page(home.report(str(result.job)), html(gather(home, result.job)))
    where = f"\nThe report is {page}\nAs Markdown for an issue: perfbisect report {result.job}"
    output.console.print(plain(where + last(result)), soft_wrap=True)
    sys.exit({"inconclusive": INCONCLUSIVE, "found": REGRESSION * gate}.get(result.outcome, 0))


def write_page(file: Path, text: str) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return file
