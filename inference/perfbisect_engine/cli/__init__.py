"""The `perfbisect-engine` command. Each subcommand imports what it needs when it runs, so that all start quickly."""

import errno
import io
import os
import signal
import sys
from typing import Any

import click

from perfbisect_engine.cli.bench import bench
from perfbisect_engine.cli.files import convert, quantize
from perfbisect_engine.cli.text import perplexity, run
from perfbisect_engine.errors import EngineError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EngineError as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)  # as shells report it
        except MemoryError:
            raise click.ClickException("Out of memory. Use a smaller model, context or batch.") from None


@click.group(
    cls=_Commands,
    commands=[convert, quantize, run, bench, perplexity],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
def engine() -> None:
    """Run llama-family models on the CPU. The flags are those of llama.cpp."""


def main() -> None:
    # Otherwise importing NumPy starts threads that spin for a while, on the cores that are being timed.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a model can write what the terminal's encoding lacks
    try:
        engine(prog_name="perfbisect-engine")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail again
        sys.exit(f"Error: Cannot write the output: {error.strerror}. Free some space, or send it elsewhere.")
