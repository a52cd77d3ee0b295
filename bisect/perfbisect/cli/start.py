"""`perfbisect start`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from perfbisect.cli.jobs import fresh_option, run_job
from perfbisect.cli.options import as_command, given_options, setting_options, settings_from

if TYPE_CHECKING:
    from perfbisect.lab.home import Home
    from perfbisect.progress import Progress
    from perfbisect.workflows.stored import Result


@click.command()
@setting_options()
@fresh_option
def start(fresh: bool, **options: Any) -> None:
    """Bisect between a good and a bad revision. The same command again resumes.

    Exit status: 0 concluded, 1 error, 2 usage, 3 inconclusive.
    """
    bisect_and_report(given_options(options), fresh)


def bisect_and_report(given: Mapping[str, Any], fresh: bool, last: str = "") -> None:
    settings = settings_from(given)

    from perfbisect.workflows.bisect import bisect
    from perfbisect.workflows.matrix import where_it_shows
    from perfbisect.workflows.outcome import Bisection

    def next_steps(result: "Result") -> str:
        if not (isinstance(result, Bisection) and result.culprits):
            return last
        same = {
            name: value
            for name, value in given.items()
            if name not in ("good", "bad", "find", "json", "cluster", "group")
        }
        return f"\nTo see why: {as_command('explain', same, result.culprits[0].commits[-1][:9])}{last}"

    def work(home: "Home", progress: "Progress") -> Bisection:
        return where_it_shows(lambda chosen: bisect(chosen, home, progress, fresh), settings, home, progress, fresh)

    run_job(settings, work, last=next_steps)
