"""The command line. A command is a module here with a function of the same name.

Each imports what it needs only when it runs, so that --help is quick.
"""

import codecs
import errno
import io
import os
import pkgutil
import signal
import sys
import unicodedata
from importlib import import_module
from typing import Any

import click

from perfbisect.errors import SettingsError, UserError
from perfbisect.platforms import CONVENTIONS

_ERROR, _USAGE, _INTERRUPTED = 1, 2, 130
_IN_ASCII = {"±": "+-", "×": "x", "→": "->", "’": "'", "“": '"', "”": '"', "▲": "^", "▼": "v"}


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # A console or pipe that lacks a character must not cost the result of an hour's work.
        codecs.register_error("perfbisect", _nearest_ascii)
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper) and not stream.encoding.lower().startswith("utf"):
                stream.reconfigure(errors="perfbisect")
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        # A closed terminal or a `kill` cleans up as Ctrl-C does, unless `nohup` said to carry on.
        for number in (signal.Signals[name] for name in CONVENTIONS.stop_signals):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _stop("Interrupted. What was measured is kept, and the same command resumes.", _INTERRUPTED)
        except UserError as error:
            _stop(f"Error: {error}", _USAGE if isinstance(error, SettingsError) else _ERROR)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            place = f" Check {os.fsdecode(error.filename)}." if isinstance(error.filename, str | bytes) else ""
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                place += " Make room: `perfbisect clean` empties the cache, and PERFBISECT_HOME moves it."
            _stop(f"Error: {error.strerror or error}.{place} The same command then resumes.", _ERROR)


def _nearest_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    unaccented = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return _IN_ASCII.get(character) or unaccented or "?", error.start + 1


def _stop(message: str, status: int) -> None:
    from perfbisect.report.text import plain

    click.echo(plain(message), err=True)
    sys.exit(status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="perfbisect")
def main() -> None:
    """Find the commit that made a program slower, unattended and by statistical test.

    \b
    To see it at work:
      perfbisect demo
    In a clone of a project:
      perfbisect start --good b1951 --bad b1952
    """


for _module in pkgutil.iter_modules(__path__):
    if _command := getattr(import_module(f"{__name__}.{_module.name}"), _module.name, None):
        main.add_command(_command)
