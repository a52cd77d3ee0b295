"""What the engine costs beyond its arithmetic. Each figure is the median over rounds taken in turns."""

import re
import shlex
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import click
import numpy as np
from engine_turns import ENGINE, FILE, output_of, take_turns

from perfbisect_engine import Engine, Sampler
from perfbisect_engine.bench import limits
from perfbisect_engine.bench.timing import Test, measure

PROMPT = "The capital of France is"
TOKENS = 128
models = click.argument("models", nargs=-1, required=True, type=FILE)


def seconds(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def wall_times(commands: Sequence[Sequence[str]], rounds: int, pause: float = 0) -> list[float]:
    def timed(command: Sequence[str]) -> float:
        sleep(pause)
        return seconds(partial(output_of, command))

    return list(map(median, take_turns([partial(timed, each) for each in commands], rounds)))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@models
def bandwidth(models: Sequence[Path]) -> None:
    """tg128 as a share of the rate of plain reading, which is timed anew before every eight tokens."""
    for model in models:
        context = Engine(model, context=TOKENS).context
        reading, shares, rates = limits.Reading(context.model.kernels, context.pool), [], []
        for depth in list(range(0, TOKENS, 8)) * 3:
            context.rewind(depth)
            rates.append(reading.bytes_per_second(tries=1))
            took = sum(seconds(partial(context.advance, [token])) for token in range(8))
            shares.append(limits.Limits(1, 1, rates[-1]).least_seconds(context, Test(0, 8, depth))[1] / took)
        click.echo(f"{model.stem}: {median(shares):.0%} of {median(rates) / 1e9:.0f} GB/s")


@main.command()
@models
def sampling(models: Sequence[Path]) -> None:
    """The speed of the Python API and of `run`, with the default sampler, as a share of that of `bench`."""

    def api(engine: Engine) -> float:
        pieces = engine.generate([1], TOKENS // 4 + 1, Sampler(seed=1), ignore_eos=True)
        list(islice(pieces, 1))  # follows the prompt
        return seconds(partial(list, pieces))

    def bench(engine: Engine) -> float:
        return measure(engine.context, Test(0, TOKENS // 4), 1, warm_up=True)[0] / 1e9

    def run(model: Path) -> float:
        """Its own timings would leave out the printing."""
        text = output_of([*ENGINE, "run", "-m", str(model), "-p", "a", "-n", str(TOKENS + 1), "--ignore-eos"])
        spent = {name: float(time) for name, time in re.findall(r": +([a-z ]+) time = +([\d.]+)", text)}
        return (spent["total"] - spent["load"] - spent["prompt eval"]) / 1e3

    def bench_command(model: Path) -> float:
        text = output_of([*ENGINE, "bench", "-m", str(model), "-p", "0", "-n", str(TOKENS), "-r", "1", "-o", "json"])
        return int(re.findall(r'"avg_ns": (\d+)', text)[0]) / 1e9

    for model in models:
        engine = Engine(model, context=TOKENS)
        in_process = take_turns([partial(bench, engine), partial(api, engine)], 30)
        commands = take_turns([partial(bench_command, model), partial(run, model)], 15)
        api_share, run_share = (np.median(np.divide(*times)) for times in (in_process, commands))
        click.echo(f"{model.stem}: the API {api_share:.1%}, run {run_share:.1%}")


@main.command()
@models
@click.option("--peer", required=True, help="The command of llama-completion, with any flags of its own.")
@click.option("-n", "tokens", default=1, help="Tokens to write.")
@click.option("--repeat", default=1, help="Times that the prompt of five tokens is repeated.")
@click.option("--pause", default=0.0, help="Seconds before each run, in which a virtual machine can lose free memory.")
def first_token(models: Sequence[Path], peer: str, tokens: int, repeat: int, pause: float) -> None:
    """From the start of the process until it has written its tokens and ended, with the file in the page cache."""
    for model in models:
        flags = ["-m", str(model), "-p", " ".join([PROMPT] * repeat)]
        flags += ["-n", str(tokens), "-c", "4096", "-t", "2", "-no-cnv", "--ignore-eos"]
        ours, theirs = wall_times([[*ENGINE, "run", *flags], shlex.split(peer) + flags], 5, pause)
        click.echo(f"{model.stem}: {ours:.2f} s, and the peer {theirs:.2f} s")


@main.command()
@click.argument("weights", type=FILE)
@click.option("--quant", default="Q4_0")
@click.option("--converter", required=True, help="The command of convert_hf_to_gguf.py.")
@click.option("--quantizer", required=True, help="The command of llama-quantize.")
@click.option("--rounds", type=click.IntRange(min=1), default=3)
def convert(weights: Path, quant: str, converter: str, quantizer: str, rounds: int) -> None:
    """From a folder of safetensors to a quantised file."""
    with tempfile.TemporaryDirectory() as folder:
        halves, out = (str(Path(folder, name)) for name in ("f16.gguf", "out.gguf"))
        ours = [*ENGINE, "convert", str(weights), out, "--quant", quant]
        first = [*shlex.split(converter), str(weights), "--outtype", "f16", "--outfile", halves]
        second = [*shlex.split(quantizer), halves, out, quant]
        times = wall_times([ours, ["sh", "-c", f"{shlex.join(first)} && {shlex.join(second)}"]], rounds)
    click.echo(f"{quant}: {times[0]:.1f} s, and the peer {times[1]:.1f} s")


if __name__ == "__main__":
    main()
