"""`perfbisect demo`."""

import shlex
from typing import Any

import click

from perfbisect.cli.options import as_words, given_options, setting_options, settings_from
from perfbisect.cli.start import bisect_and_report


@click.command()
@setting_options(hidden=("--good", "--bad", "--repo"))
def demo(**options: Any) -> None:
    """Bisect a generated history of the bundled engine. Offline; needs git and a C compiler.

    The builds, conversions and timings are real. The options are those of `start`.
    """
    from perfbisect.demo import demo_project, recipe
    from perfbisect.lab.home import Home

    ends = {"repo": str(demo_project(Home.locate())), "good": f"b{recipe.FIRST}", "bad": f"b{recipe.LAST}"}
    given = ends | given_options(options)
    again = shlex.join(["perfbisect", "start", *as_words(given), "--fresh"])
    bisect_and_report(settings_from(given), fresh=True, last=f"\nTo repeat this:\n  {again}")
