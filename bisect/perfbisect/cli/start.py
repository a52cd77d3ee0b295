"""`perfbisect start`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perfbisect.cli.options import given_options, setting_options, settings_from
from perfbisect.errors import SettingsError

if TYPE_CHECKING:
    from perfbisect.settings import Settings

_INCONCLUSIVE = 3


@click.command()
@setting_options()
@click.option("--fresh", is_flag=True, help="Measure again instead of resuming. Builds are reused.")
def start(fresh: bool, **options: Any) -> None:
    """Bisect between a good and a bad revision. The same command again resumes.

    Exit status: 0 concluded, 1 error, 2 usage, 3 inconclusive.
    """
    bisect_and_report(settings_from(given_options(options)), fresh)


def bisect_and_report(settings: "Settings", fresh: bool, last: str = "") -> None:
    piped = settings.json_file == "-"
    file = Path(settings.json_file) if settings.json_file and not piped else None
    if file and (file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK)):
        raise SettingsError(f"--json cannot write {file}. Name a file in a folder that exists.")

    from threadpoolctl import threadpool_limits

    from perfbisect.lab.home import Home
    from perfbisect.report.progress import show_progress
    from perfbisect.report.terminal import print_bisection
    from perfbisect.report.text import console
    from perfbisect.workflows.bisect import bisect
    from perfbisect.workflows.outcome import to_json

    # An idle BLAS thread of ours would spin on a core that the benchmark needs.
    with threadpool_limits(1), show_progress(console(stderr=True)) as progress:
        result = bisect(settings, Home.locate(), progress, fresh)
    if file:
        file.write_text(to_json(result) + "\n", encoding="utf-8")
    print_bisection(console(stderr=piped), result)
    if last:
        click.echo(last, err=piped)
    if piped:
        click.echo(to_json(result).encode())
    sys.exit(_INCONCLUSIVE if result.outcome == "inconclusive" else 0)
