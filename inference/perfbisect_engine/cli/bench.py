"""`bench`."""

import sys
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import click

from perfbisect_engine import defaults
from perfbisect_engine.cli.compatibility import WholeFlags, fixed_choices, only
from perfbisect_engine.cli.options import Command, placement

_USUAL = {"n_batch": [defaults.BATCH], "n_ubatch": [defaults.UBATCH], "n_parallel": [1]}


def _list_option(*names: str, least: int, default: list[int] | None, about: str) -> Callable[[Command], Command]:
    def parse(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[int]:
        return [number for text in texts for number in _numbers(text, least)] or default or []

    shown = f"  [default: {default[0]}]" if default else ""
    return click.option(*names, metavar="N,...", multiple=True, callback=parse, help=about + shown)


def _numbers(text: str, least: int) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and len(word) < 10 and int(word) >= least for word in words):
        raise click.BadParameter(f"{text!r} is not a list of whole numbers from {least} up, such as 1,2,4")
    return [int(word) for word in words]


def _pairs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[list[int]]:
    pairs = [_numbers(text, 0) for text in texts]
    if any(len(pair) != 2 for pair in pairs):
        raise click.BadParameter("give two numbers, such as 512,128")
    return pairs


@click.command(cls=WholeFlags)
@click.option("-m", "--model", "models", metavar="FILE,...", multiple=True, required=True, help="GGUF files.")
@_list_option("-p", "--n-prompt", least=0, default=[512], about="Tokens of prompt; 0 for no such test.")
@_list_option("-n", "--n-gen", least=0, default=[128], about="Tokens to generate; 0 for no such test.")
@click.option("-pg", "both", metavar="PP,TG", multiple=True, callback=_pairs, help="Time a prompt and its answer.")
@_list_option("-d", "--n-depth", least=0, default=[0], about="Tokens already in the context.")
@_list_option("-np", "--parallel", "n_parallel", least=1, default=_USUAL["n_parallel"], about="Sequences at once.")
@_list_option("-b", "--batch-size", "n_batch", least=1, default=_USUAL["n_batch"], about="Most tokens in a batch.")
@_list_option(
    "-ub", "--ubatch-size", "n_ubatch", least=1, default=_USUAL["n_ubatch"], about="The same; the lower wins."
)
@_list_option("-t", "--threads", least=1, default=None, about="[default: the physical performance cores]")
@placement
@click.option("-r", "--repetitions", type=click.IntRange(min=1), default=5)
@click.option("-o", "--output", type=click.Choice(["md", "csv", "json", "jsonl"]), default="md")
@click.option("--no-warmup", is_flag=True, help="Time the first run too.")
@click.option("--limits", is_flag=True, help="Show each result as a share of this machine's compute and bandwidth.")
@fixed_choices
@only("-mmp", "--mmap", value="0", because="the weights are loaded before the clock starts")
def bench(output: str, **options: Any) -> None:
    """Time prompt processing and generation, for every combination of the lists."""
    from perfbisect_engine.bench import records
    from perfbisect_engine.threads import plan

    shown = [name for name, usual in _USUAL.items() if options[name] != usual] + ["cpu_mask"] * bool(options["cpus"])
    if any(
        len(plan(count, options["cpus"], options["strict"], options["numa"])) < count for count in options["threads"]
    ):
        shown.append("n_threads_running")
    records.write(_results(**options), output, shown, sys.stdout)


def _results(
    models: tuple[str, ...],
    n_prompt: list[int],
    n_gen: list[int],
    both: list[list[int]],
    n_depth: list[int],
    n_parallel: list[int],
    n_batch: list[int],
    n_ubatch: list[int],
    threads: list[int],
    cpus: list[int] | None,
    strict: bool,
    numa: str | None,
    blas: str,
    repetitions: int,
    no_warmup: bool,
    limits: bool,
) -> Iterator[dict[str, Any]]:
    from perfbisect_engine.bench.limits import Limits
    from perfbisect_engine.bench.records import record
    from perfbisect_engine.bench.timing import Test, measure
    from perfbisect_engine.context import Context
    from perfbisect_engine.model import Model
    from perfbisect_engine.shape import Shape
    from perfbisect_engine.threads import Pool, plan
    from perfbisect_engine.weights.container import open_model

    lengths = [[count, 0] for count in n_prompt] + [[0, count] for count in n_gen] + both
    tests = [Test(p, n, depth, count) for depth, count, (p, n) in product(n_depth, n_parallel, lengths) if p or n]
    if not tests:
        raise click.UsageError("-p and -n are both 0, which leaves nothing to time.")
    files = [Path(name) for text in models for name in ([text] if Path(text).exists() else text.split(","))]
    for file in files:  # a bad one is refused before any is timed
        Shape.read(open_model(file)[0])
    threads = threads or [len(plan(None, cpus, strict, numa))]
    pools = {count: Pool(plan(count, cpus, strict, numa)) for count in threads}
    placed = {"cpu_mask": hex(sum(1 << cpu for cpu in cpus or ())), "cpu_strict": strict}
    peaks: dict[int, Limits] = {}

    for file in files:
        model = Model(file, pools[max(threads)])
        for batch, ubatch, count, test in product(n_batch, n_ubatch, threads, tests):
            if limits and count not in peaks:
                peaks[count] = Limits.measure(model.kernels, pools[count])
                click.echo(f"Limits at -t {count}: {peaks[count]}", err=True)
            context = Context(model, pools[count], test.context_size, min(batch, ubatch), test.sequences, blas)
            samples = measure(context, test, repetitions, not no_warmup)
            settings = {"n_batch": batch, "n_ubatch": ubatch, "n_threads": count, **placed}
            yield record(context, test, settings, samples, peaks.get(count))
            del context  # before the next one is allocated
        del model
