"""`perfbisect status`."""

import click


@click.command()
@click.argument("job", type=int, required=False)
def status(job: int | None) -> None:
    """List the bisections, newest first, or show the result of number JOB."""
    from perfbisect.lab.home import Home
    from perfbisect.report.overview import print_jobs
    from perfbisect.report.terminal import print_bisection
    from perfbisect.report.text import console
    from perfbisect.workflows.upkeep import list_jobs, stored_result

    if job is None:
        print_jobs(console(), list_jobs(Home.locate()))
    else:
        print_bisection(console(), stored_result(Home.locate(), job))
