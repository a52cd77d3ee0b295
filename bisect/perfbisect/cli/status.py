"""`perfbisect status`."""

import click


@click.command()
@click.argument("job", type=click.IntRange(0, 2**62), required=False)
def status(job: int | None) -> None:
    """List the jobs, newest first, or show the result of number JOB."""
    from perfbisect.lab.home import Home
    from perfbisect.report.overview import print_jobs
    from perfbisect.report.terminal import print_result
    from perfbisect.report.text import console
    from perfbisect.workflows.stored import finished_row, result_of
    from perfbisect.workflows.upkeep import list_jobs

    if job is None:
        print_jobs(console(), list_jobs(Home.locate()))
    else:
        print_result(console(), result_of(finished_row(Home.locate(), job)))
