"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from perfbisect_engine import defaults
from perfbisect_engine.cpus import allowed_cpus, parse_cpus

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(path_type=Path)
POSITIVE = click.IntRange(min=1)


def _cpus(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int] | None:
    if (bare := (text or "").replace(" ", "")).isdecimal():
        raise click.BadParameter(f"{bare} is ambiguous: write 0x{bare} for a mask, or {bare}-{bare} for that CPU")
    try:
        return parse_cpus(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _threads(_context: click.Context, _option: click.Parameter, count: int | None) -> int | None:
    return len(allowed_cpus()) if count is not None and count < 1 else count


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


placement = together(
    click.option("-C", "--cpu-mask", "cpus", metavar="CPUS", callback=_cpus, help="Run only on these: 0x1e, or 0-3,8."),
    click.option("--cpu-strict", "strict", type=bool, default=False, metavar="0|1", help="Pin each thread to one CPU."),
    click.option(
        "--numa",
        type=click.Choice(["distribute", "isolate", "numactl"]),
        help="Spread the threads over the nodes, keep them on one, or keep to the CPUs that numactl gave.",
    ),
    click.option(
        "--blas",
        type=click.Choice(["auto", "on", "off"]),
        default="auto",
        help="Use BLAS for large batches; auto does on CPUs with no tuned kernels.",
    ),
)

engine_options = together(
    click.option("-m", "--model", "file", type=FILE, required=True, help="A GGUF file."),
    click.option(
        "-t",
        "--threads",
        type=int,
        callback=_threads,
        help="-1 for every CPU.  [default: the physical performance cores]",
    ),
    click.option("-b", "--batch-size", "batch", type=POSITIVE, default=defaults.BATCH, help="Most tokens in a batch."),
    click.option(
        "-ub", "--ubatch-size", "ubatch", type=POSITIVE, default=defaults.UBATCH, help="The same; the lower wins."
    ),
    placement,
)
