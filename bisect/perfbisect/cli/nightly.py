"""`perfbisect nightly`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from perfbisect.cli.options import given_options, setting_options, settings_from
from perfbisect.cli.output import INCONCLUSIVE, REGRESSION, Output, measuring
from perfbisect.errors import SettingsError, UserError

if TYPE_CHECKING:
    from perfbisect.report.nightly_site import Site
    from perfbisect.workflows.nightly.logbook import Logbook

_OWN = ("branch", "site", "baseline", "fetch", "machine", "notify", "cache_limit")


@click.command()
@click.option("--branch", metavar="NAME", help="The branch to watch. [the one checked out]")
@click.option("--site", metavar="DIR", help="Where the pages, summary.md and the JSON go.")
@click.option("--baseline", metavar="REV", help="What creep is measured from. [the first night's head]")
@click.option("--fetch/--no-fetch", default=None, help="Take the branch from its remote, or as the clone has it.")
@click.option("--machine", metavar="NAME", help="Names this machine, and gives it its own record in a shared store.")
@click.option("--notify", metavar="COMMAND", help="Run on news, with the summary on standard input.")
@click.option("--fail-on-regression", is_flag=True, help="Exit with 4 if a regression is announced.")
@click.option("--accept", metavar="N|SHA", multiple=True, help="Mark a regression as accepted, and measure nothing.")
@click.option("--import", "importing", is_flag=True, help="Chart the llama-bench results in FILES, as unpaired.")
@click.option("--into", metavar="WORKLOAD", help="With --import, use this workload's chart.")
@click.option("--site-only", is_flag=True, help="Write the site from the store, and measure nothing.")
@click.argument("files", nargs=-1)
@setting_options(without=("--good", "--bad", "--find"))
def nightly(
    fail_on_regression: bool,
    accept: tuple[str, ...],
    importing: bool,
    into: str | None,
    site_only: bool,
    files: tuple[str, ...],
    **options: Any,
) -> None:
    """Measure a branch's new head against the last night's, bisect what changed, and write a site.

    Exit status: 0 concluded, 1 error, 2 usage, 3 inconclusive, 4 regression under --fail-on-regression.
    """
    given = given_options(options)
    if importing != bool(files) or (into and not importing):
        raise SettingsError("Files and --into go with --import: perfbisect nightly --import FILE...")
    own = {name: given.pop(name) for name in _OWN if name in given}
    settings = settings_from(given | {"nightly": own})
    if not settings.nightly.site:
        raise SettingsError("Name a folder for the report with --site DIR, or with `site` under [nightly].")
    output = Output(settings.json_file)

    from perfbisect.lab.home import Home
    from perfbisect.report.nightly_site import Site
    from perfbisect.workflows.nightly.logbook import Busy, open_logbook
    from perfbisect.workflows.nightly.outcome import Report, to_json

    is_upkeep = accept or files or site_only
    try:
        with open_logbook(settings, Home.locate()) as book:
            site = Site(settings.nightly.site, book)
            if is_upkeep:
                _keep_up(book, site, output, accept, files, into)
            else:
                sys.exit(_night(book, site, output, fail_on_regression))
    except Busy as busy:
        if is_upkeep:
            raise UserError(f"{busy} Try again when it has ended.") from None
        output.write_json(to_json(Report("inconclusive", "busy", notices=[str(busy)])))
        output.console.print(str(busy))
        sys.exit(INCONCLUSIVE)


def _night(book: "Logbook", site: "Site", output: Output, fail_on_regression: bool) -> int:
    from perfbisect.report.nightly_summary import summary, title
    from perfbisect.workflows.nightly.night import run_night
    from perfbisect.workflows.nightly.notify import deliver
    from perfbisect.workflows.nightly.outcome import report, to_json

    with measuring() as progress:
        night, tally = run_night(book, progress)
        progress.step("Writing the site")
        result = report(book.state, night, tally)
        text = summary(book.state, night, result)
        site.write()
        file = site.write_night(text, to_json(result))
    output.write_json(to_json(result))
    output.console.print(text, end="", soft_wrap=True)
    if fault := deliver(book, title(book.state, night, result), file, site.folder):
        click.echo(f"Error: the --notify command {fault}. The next run offers it the news again.", err=True)
    if fail_on_regression and result.outcome == "found":
        return REGRESSION
    return 1 if fault else INCONCLUSIVE if result.outcome == "inconclusive" else 0


def _keep_up(
    book: "Logbook", site: "Site", output: Output, accept: tuple[str, ...], files: tuple[str, ...], into: str | None
) -> None:
    from perfbisect.progress import counted
    from perfbisect.report.text import plain
    from perfbisect.workflows.nightly import ledger
    from perfbisect.workflows.nightly.imports import import_results

    ledger.accept_listed(book.state, book.settings.nightly.accepted)
    accepted = [ledger.accept(book.state, name) for name in accept]
    lines = [f"Regression {entry.number} is {entry.state}." for entry in accepted]
    if files:
        total, new = import_results(book, files, into)
        lines.append(f"Imported {counted(total, 'result')} as unpaired, {new:,} of them new.")
    book.save()
    site.write()
    output.console.print(plain("\n".join([*lines, f"Wrote {site.folder / 'index.html'}"])), soft_wrap=True)
