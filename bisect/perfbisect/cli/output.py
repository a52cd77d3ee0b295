"""Where a command's progress and result go."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from perfbisect.errors import SettingsError

if TYPE_CHECKING:
    from rich.console import Console

    from perfbisect.progress import Progress

INCONCLUSIVE, REGRESSION = 3, 4


class Output:
    """Make it before the work, so that a file that cannot be written is refused at once."""

    def __init__(self, json_file: str | None) -> None:
        self._piped = json_file == "-"
        self._file = writable("--json", json_file) if json_file and not self._piped else None

    @property
    def console(self) -> "Console":
        """For people. It is standard error where the JSON takes standard output."""
        from perfbisect.report.text import console

        return console(stderr=self._piped)

    def write_json(self, text: str) -> None:
        if self._file:
            self._file.write_text(text + "\n", encoding="utf-8")
        elif self._piped:
            click.echo(text.encode())


def writable(option: str, name: str) -> Path:
    file = Path(name)
    if file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK):
        raise SettingsError(f"{option} cannot write {file}. Name a file in a folder that exists.")
    return file


@contextmanager
def measuring() -> Iterator["Progress"]:
    """For the span of a workflow that times programs."""
    from threadpoolctl import threadpool_limits

    from perfbisect.lab.cluster.groups import disconnect
    from perfbisect.report.progress import show_progress
    from perfbisect.report.text import console

    # An idle BLAS thread of ours would spin on a core that the benchmark needs.
    with threadpool_limits(1), show_progress(console(stderr=True)) as progress:
        try:
            yield progress
        finally:
            disconnect()
