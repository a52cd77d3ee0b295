"""`perfbisect doctor`."""

import sys

import click


@click.command()
def doctor() -> None:
    """Check that this machine can build and time, and say what to mend."""
    from perfbisect.lab.home import Home
    from perfbisect.report.overview import print_checks
    from perfbisect.report.text import console
    from perfbisect.workflows.doctor import examine

    checks = list(examine(Home.locate()))
    print_checks(console(), checks)
    sys.exit(any(check.level == "missing" for check in checks))
