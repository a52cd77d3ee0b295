"""`perfbisect report`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from perfbisect.cli.compare import variants_from
from perfbisect.cli.jobs import write_page
from perfbisect.cli.options import as_given, as_lists, given_options, setting_options, settings_from
from perfbisect.cli.output import measuring, writable
from perfbisect.errors import SettingsError, UserError

if TYPE_CHECKING:
    from perfbisect.lab.home import Home
    from perfbisect.workflows.dossier import Repeated
    from perfbisect.workflows.repeat import Rematch
    from perfbisect.workflows.request import Options


@click.command()
@click.argument("source", required=False, metavar="[JOB|FILE]")
@click.option("--html", "page", metavar="FILE", help="Where to write the page. [in the cache]")
@click.option("--export", "--json", metavar="FILE", help="Write the one file that `report` opens on another machine.")
@click.option("--repeat", is_flag=True, help="Make its comparison on this machine too, after asking.")
@click.option("--yes", is_flag=True, help="Do not ask before repeating.")
@setting_options(without=("--good", "--bad", "--find", "--json"), hidden=True)
def report(source: str | None, page: str | None, export: str | None, repeat: bool, yes: bool, **options: Any) -> None:
    """Print a result as Markdown, and write it as one HTML page.

    JOB is a number from `status`, by default the latest; sweeps and explanations of its commits are included. FILE
    is an export, and opening it runs nothing. With --repeat, the options of `compare` replace the file's.
    """
    given = given_options(options)
    if given and not repeat:
        raise SettingsError(f"--{min(given).replace('_', '-')} applies only with --repeat.")
    page_file = writable("--html", page) if page else None
    export_file = writable("--export", export) if export and export != "-" else None

    from perfbisect.lab.cache import key_of
    from perfbisect.lab.home import Home
    from perfbisect.report.dossier import html, markdown
    from perfbisect.report.text import plain
    from perfbisect.workflows.dossier import gather, read_export
    from perfbisect.workflows.record import to_json
    from perfbisect.workflows.repeat import rematches

    home = Home.locate()
    file = Path(source) if source and not source.isdecimal() else None
    dossier = read_export(file) if file else gather(home, int(source) if source else None)
    with _checked(file):
        text = markdown(dossier)
    if repeat:
        with _checked(file):
            plans = list(rematches(dossier, as_lists(given)))
        dossier = replace(dossier, repeated=_repeat(plans, as_lists(given), home, yes))
        text = markdown(dossier)
    with _checked(file):
        page_file = write_page(
            page_file or home.report(key_of(text) if file or repeat else source or "latest"), html(dossier)
        )
    click.echo((to_json(dossier) if export == "-" else text).encode())
    if export_file:
        write_page(export_file, to_json(dossier) + "\n")
    click.echo(plain(f"The page is {page_file}" + f"\nThe export is {export_file}" * bool(export_file)), err=True)


@contextmanager
def _checked(file: Path | None) -> Iterator[None]:
    """An export's parts may each be well-formed and yet contradict each other."""
    from perfbisect.workflows.dossier import damaged

    try:
        yield
    except (LookupError, ValueError, ArithmeticError, TypeError):
        if file is None:
            raise
        raise damaged(file, "its parts do not fit together") from None


def _repeat(plans: Sequence["Rematch"], own: "Options", home: "Home", agreed: bool) -> list["Repeated"]:
    from perfbisect.report.text import plain
    from perfbisect.workflows.dossier import Repeated
    from perfbisect.workflows.privacy import anonymous
    from perfbisect.workflows.request import Request
    from perfbisect.workflows.triage.compare import compare

    # What the file asks for is shown in full, and only the user's own secrets are not.
    shown = Request(options=own).redacted().options
    commands = "\n".join(f"  {replace(each.request, options={**each.request.options, **shown})}" for each in plans)
    if plain(commands) != commands:
        raise UserError(
            "The file's commands hold control characters, which could hide what they do. It is not repeated."
        )
    click.echo(f"To repeat it, perfbisect will run:\n\n{commands}\n", err=True)
    click.echo("That builds and runs those revisions, with every command, flag and variable shown.", err=True)
    if any(each.request.has_blanks for each in plans):
        click.echo(
            "USER, HOST, ~ and ... stand for what the file leaves out. Give your own options for those.", err=True
        )
    if not agreed:
        click.confirm("Go on?", abort=True, err=True)
    repeated = []
    for each in plans:
        # No perfbisect.toml is read unless it is named, so that what is shown is all that is run.
        whole = {"config": os.devnull} | as_given(each.request.options)
        settings = settings_from(whole)
        with measuring() as progress:
            here = compare(variants_from(each.request.arguments, whole), settings, home, progress)
        repeated.append(Repeated(each.there, anonymous(here, str(Path(settings.repo).resolve()))))
    return repeated
