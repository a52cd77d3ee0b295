"""`run` and `perplexity`."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

from perfbisect_engine import bounds, defaults
from perfbisect_engine.cli.compatibility import WholeFlags, fixed_choices, unescape
from perfbisect_engine.cli.options import FILE, POSITIVE, engine_options
from perfbisect_engine.errors import EngineError

if TYPE_CHECKING:
    from perfbisect_engine.engine import Engine, Tally

_FRAME = 1 / 30  # seconds


@click.command(cls=WholeFlags)
@engine_options
@click.option("-p", "--prompt", help="The text to continue.")
@click.option("-f", "--file", "prompt_file", type=FILE, help="Read the prompt from a file.")
@click.option("-e", "--escape/--no-escape", default=True, help=r"Read \n, \t, \x41 and the like in the prompt.")
@click.option("-n", "--n-predict", type=click.IntRange(min=-1), default=-1, help="Tokens to generate; -1 for no limit.")
@click.option(
    "-c",
    "--ctx-size",
    "context",
    type=click.IntRange(min=0),
    help="Tokens of context; 0 for all that the model was trained on.  [default: at most 4096]",
)
@click.option("--temp", "temperature", default=defaults.TEMPERATURE, help="0 or less always takes the likeliest token.")
@click.option("--top-k", default=defaults.TOP_K, help="0 or less keeps every token.")
@click.option("--top-p", default=defaults.TOP_P, help="1 keeps every token.")
@click.option("--min-p", default=defaults.MIN_P, help="Drop tokens under this share of the likeliest one's chance.")
@click.option("--repeat-penalty", default=defaults.REPEAT_PENALTY, help="1 is none.")
@click.option("--repeat-last-n", default=defaults.REPEAT_LAST_N, help="Tokens that the penalty looks back; -1 for all.")
@click.option("-s", "--seed", type=click.IntRange(min=-1), default=-1, help="-1 for a random one.")
@click.option("--ignore-eos", is_flag=True, help="Never choose a token that ends the text.")
@click.option("--no-display-prompt", is_flag=True, help="Print only the continuation.")
@click.option("-no-cnv", "--no-conversation", is_flag=True, expose_value=False, help="Always so: there is no chat.")
@fixed_choices
@click.option("--no-mmap", is_flag=True, help="Load the weights first, even for a short prompt.")
def run(
    prompt: str | None,
    prompt_file: Path | None,
    escape: bool,
    n_predict: int,
    seed: int,
    ignore_eos: bool,
    no_display_prompt: bool,
    **options: Any,
) -> None:
    """Continue a text. The text goes to standard output, and the timings to standard error."""
    from perfbisect_engine.sampling import Sampler

    if prompt is not None and prompt_file:
        raise click.UsageError("Give the prompt with -p or with -f, not both.")
    sampling = ("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "repeat_last_n")
    try:
        sampler = Sampler(seed=None if seed < 0 else seed, **{name: options.pop(name) for name in sampling})
    except EngineError as error:
        raise click.UsageError(str(error)) from None
    prompt = _read_text(prompt_file) if prompt_file else prompt or ""
    if escape:
        prompt = unescape(prompt)

    start = perf_counter()
    engine = _load(**options)
    tokens = engine.encode_prompt(prompt)
    loaded = perf_counter()
    finished = False
    with contextlib.suppress(KeyboardInterrupt):
        pieces = engine.generate(tokens, None if n_predict < 0 else n_predict, sampler, ignore_eos)
        print("" if no_display_prompt else prompt, end="", flush=True)
        _show(pieces)
        finished = True
    print(flush=True)
    if len(engine.context.evaluated[0]) == engine.context.size and engine.timings.sample.tokens != n_predict:
        click.echo(f"Stopped because the context of {engine.context.size} tokens is full. Raise -c for more.", err=True)
    if not options["no_mmap"] and engine.is_one_pass(len(tokens)):
        click.echo("The prompt's time includes reading the weights. To time it alone, give --no-mmap.", err=True)
    _print_timings(engine, loaded - start, perf_counter() - start)
    if not finished:
        raise KeyboardInterrupt


@click.command(cls=WholeFlags)
@engine_options
@click.option("-f", "--file", "text_file", type=FILE, required=True, help="The text to score.")
@click.option("-c", "--ctx-size", "context", type=POSITIVE, default=512, help="Tokens in a chunk.")
@click.option("--chunks", type=click.IntRange(min=-1), default=-1, help="Score only the first so many; -1 for all.")
@fixed_choices
@click.option("--no-mmap", is_flag=True, expose_value=False, help="Always so: the weights are loaded first.")
def perplexity(text_file: Path, chunks: int, **options: Any) -> None:
    """Measure how well a model predicts a text."""
    from perfbisect_engine.perplexity import estimates

    if not chunks:
        raise click.UsageError("--chunks 0 leaves nothing to score. Give -1 for all.")
    limit = None if chunks < 0 else chunks
    text, engine = _read_text(text_file), _load(no_mmap=True, **options)
    tokens = engine.tokenizer.encode(text, special=False)
    for number, estimate in enumerate(estimates(engine.context, tokens, engine.tokenizer.start, limit), 1):
        click.echo(f"[{number}]{estimate.perplexity:.4f},", nl=False)
    click.echo(f"\nFinal estimate: PPL = {estimate.perplexity:.4f} +/- {estimate.error:.5f}")


def _show(pieces: Iterable[str]) -> None:
    """Those that come within one frame are written together: waking the reader takes a core from the workers."""
    waiting, due = list[str](), 0.0
    try:
        for piece in pieces:
            waiting.append(piece)
            if (now := perf_counter()) >= due:
                text, waiting, due = "".join(waiting), [], now + _FRAME
                print(text, end="", flush=True)
    finally:
        print("".join(waiting), end="", flush=True)


def _load(no_mmap: bool, **options: Any) -> "Engine":
    from perfbisect_engine.engine import Engine

    engine = Engine(**options, lazy=not no_mmap)
    click.echo(engine.system_info, err=True)
    return engine


def _read_text(file: Path) -> str:
    """Without its last newline, as llama.cpp reads it."""
    try:
        with file.open("rb") as stream:
            data = stream.read(bounds.TEXT_BYTES + 1)
    except OSError as error:
        raise EngineError(f"Cannot read {file}: {error.strerror}. Check the path.") from None
    if len(data) > bounds.TEXT_BYTES:
        raise EngineError(f"{file} is over the limit of {bounds.TEXT_BYTES >> 20} MiB. Use a part of it.")
    return data.decode(errors="surrogateescape").removesuffix("\n")


def _print_timings(engine: "Engine", load: float, total: float) -> None:
    def rate(tally: "Tally", unit: str) -> str:
        each, per_second = (tally.seconds / tally.tokens, tally.tokens / tally.seconds) if tally.tokens else (0, 0)
        return f" / {tally.tokens:5} {unit:6} ({1e3 * each:8.2f} ms per token, {per_second:8.2f} tokens per second)"

    timings = engine.timings
    click.echo(err=True)
    for name, seconds, rest in (
        ("load", load + timings.load.seconds, ""),
        ("sample", timings.sample.seconds, rate(timings.sample, "runs")),
        ("prompt eval", timings.prompt.seconds, rate(timings.prompt, "tokens")),
        ("eval", timings.generation.seconds, rate(timings.generation, "runs")),
        ("total", total, f" / {timings.prompt.tokens + timings.generation.tokens:5} tokens"),
    ):
        click.echo(f"llama_print_timings: {name:>11} time = {1e3 * seconds:10.2f} ms{rest}", err=True)
