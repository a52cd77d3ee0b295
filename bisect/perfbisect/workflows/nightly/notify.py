"""Hands the news to the user's command, and remembers what it has not taken."""

import os
import subprocess
from pathlib import Path

from perfbisect.workflows.nightly.logbook import Logbook

_TIMEOUT = 300  # seconds
_STANDARD_ERROR = 2  # standard output may hold the JSON


def deliver(book: Logbook, title: str, summary: Path, site: Path) -> str | None:
    """Once the night's reports are written. Returns what went wrong, if anything."""
    state, command = book.state, book.settings.nightly.notify
    for news in state.news:
        news.again = True
    book.save()
    fault = _run(command, title, summary, site) if command and state.news else None
    if not fault:
        state.news.clear()
        book.save()
    return fault


def _run(command: str, title: str, summary: Path, site: Path) -> str | None:
    """Not as a benchmark is run: `mail` leaves a child behind to do the sending, and it must live."""
    variables = {"PERFBISECT_TITLE": title, "PERFBISECT_SUMMARY": str(summary), "PERFBISECT_SITE": str(site)}
    with summary.open("rb") as text:
        try:
            status = subprocess.call(
                command, shell=True, stdin=text, stdout=_STANDARD_ERROR, env=os.environ | variables, timeout=_TIMEOUT
            )
        except subprocess.TimeoutExpired:
            return f"was still running after {_TIMEOUT} s"
    return f"exited with status {status}" if status else None
