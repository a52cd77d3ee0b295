"""`perfbisect clean`."""

import click


@click.command()
@click.option("--all", "everything", is_flag=True, help="Delete the stored measurements and results too.")
@click.option("--dry-run", is_flag=True, help="Only show what would be deleted.")
def clean(everything: bool, dry_run: bool) -> None:
    """Delete the cached builds, models and logs. Measurements stay."""
    from perfbisect.lab.home import Home
    from perfbisect.report.overview import print_freed
    from perfbisect.report.text import console
    from perfbisect.workflows import upkeep

    print_freed(console(), upkeep.clean(Home.locate(), everything, dry_run), dry_run)
