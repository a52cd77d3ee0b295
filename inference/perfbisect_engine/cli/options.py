"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from perfbisect_engine.cpus import parse_cpus

Command = TypeVar("Command", bound=Callable[..., Any])
FILE = click.Path(path_type=Path)
POSITIVE = click.IntRange(min=1)


def _cpus(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int] | None:
    try:
        return parse_cpus(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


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
    click.option("-t", "--threads", type=POSITIVE, help="[default: the physical performance cores]"),
    click.option("-b", "--batch-size", "batch", type=POSITIVE, default=512, help="Tokens evaluated together."),
    placement,
)
