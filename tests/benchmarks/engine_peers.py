"""The engine beside programs that speak llama-bench's protocol: same files, fresh processes, shuffled turns.

    python tests/benchmarks/engine_peers.py -m model.gguf --peer "llama.cpp=path/to/llama-bench -fa 1" -- -p 512 -n 128

What follows `--` goes to every program. Each cell is the median over the rounds, in tokens per second.
"""

import json
import random
import shlex
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

import click

ENGINE = "engine"


def rates(command: list[str]) -> dict[str, float]:
    """For each test, the rate of the last repetition: the first is a warm-up that all programs get alike."""
    done = subprocess.run([*command, "-r", "2", "-o", "json"], capture_output=True, text=True, check=False)
    if done.returncode:
        raise click.ClickException(f"{shlex.join(command)} failed:\n{done.stderr[-500:]}")
    found = {}
    for row in json.loads(done.stdout[done.stdout.index("[") :]):
        test = "+".join(f"{name}{row[key]}" for name, key in (("pp", "n_prompt"), ("tg", "n_gen")) if row[key])
        depth = f" @ d{row['n_depth']}" if row.get("n_depth") else ""
        found[f"{test}{depth}, {row['n_threads']} threads"] = row["samples_ts"][-1]
    return found


@click.command(help=__doc__)
@click.option("-m", "--model", "models", multiple=True, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--peer", "peers", multiple=True, required=True, metavar="NAME=COMMAND")
@click.option("--rounds", type=click.IntRange(min=1), default=3)
@click.argument("flags", nargs=-1)
def main(models: tuple[Path, ...], peers: tuple[str, ...], rounds: int, flags: tuple[str, ...]) -> None:
    others = {name: shlex.split(command) for name, _, command in (peer.partition("=") for peer in peers)}
    programs = {ENGINE: [sys.executable, "-m", "perfbisect_engine", "bench"], **others}
    shuffle = random.Random(0)
    click.echo(f"| model | test | {' | '.join(programs)} | engine / best peer |")
    click.echo("|---|---|" + "--:|" * (len(programs) + 1))
    for model in models:
        samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for _ in range(rounds):
            for name in shuffle.sample(list(programs), len(programs)):
                for test, rate in rates([*programs[name], "-m", str(model), *flags]).items():
                    samples[test][name].append(rate)
        for test, by_program in samples.items():
            cells = [median(by_program[name] or [float("nan")]) for name in programs]
            shown = " | ".join(f"{cell:.0f}" for cell in cells)
            click.echo(f"| {model.stem} | {test} | {shown} | {cells[0] / max(cells[1:]):.2f} |")


if __name__ == "__main__":
    main()
