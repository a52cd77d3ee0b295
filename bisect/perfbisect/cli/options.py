"""The options that are also settings in perfbisect.toml. `perfbisect.settings` checks their values."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from perfbisect.settings import Settings

_REPEATABLE = ("--metric", "--env", "--build-flags", "--bench-flags")
_OPTIONS = (
    ("--good", "REV", "A fast revision: a tag, branch, sha or date. Without it, the search looks backwards."),
    ("--bad", "REV", "A later, slow revision. [HEAD]"),
    ("--repo", "PATH|URL", "The repository. [the current one]"),
    ("--find", "slowdown|speedup", "The kind of change to look for. [slowdown]"),
    ("--model", "MODEL", "A Hugging Face id, a safetensors folder, or a GGUF file. [generated weights]"),
    ("--shape", "CONFIG.JSON", "Generate weights in the shape of this model."),
    ("--quant", "TYPE", "The quantisation. [Q4_0]"),
    ("--converter", "revision|builtin", "Who converts the weights. [the revision, if that works at both ends]"),
    ("--metric", "NAME", "pp, tg, load, sample, wall, or a name from --pattern; repeatable. [pp, tg]"),
    ("-p --n-prompt", "N", "Tokens of prompt. [512]"),
    ("-n --n-gen", "N", "Tokens to generate. [128]"),
    ("-b --batch-size", "N", "Tokens in a batch. [512]"),
    ("-t --threads", "N", "Threads. [the physical performance cores]"),
    ("--cpus", "MASK|LIST", "Pin the benchmark to these CPUs: 0x1e, or 0-3,8."),
    ("--env", "NAME=VALUE", "A variable for the benchmark; repeatable."),
    ("--protocol", "bench|cli", "Run the program like llama-bench or like llama-cli. [bench, if both ends have it]"),
    ("--bench-flags", "FLAGS", "More flags for the benchmark program."),
    ("--bench", "COMMAND", "Your own benchmark, run in the checkout. {model} and {threads} are filled in."),
    ("--pattern", "REGEX", "Read rates from the output: 'speed: (?P<speed>[0-9.]+)'."),
    ("--builder", "NAME", "cmake, meson, make or python. [detected]"),
    ("--build-flags", "FLAGS", "More flags for the builder: --build-flags=-DGGML_BLAS=ON."),
    ("--cc", "COMPILER", "The C compiler."),
    ("--cxx", "COMPILER", "The C++ compiler."),
    ("--patch", "FILE", "A diff to apply at every revision."),
    ("--build", "COMMAND", "Your own build, run in the checkout."),
    ("--min-effect", "SHARE", "The smallest change that matters. [3%]"),
    ("--confidence", "SHARE", "The chance that the answer is right. [0.99]"),
    ("--budget", "DURATION", "When to stop with what is known. [2h]"),
    ("--timeout", "DURATION", "The limit for one run. [10 times the slower end's time]"),
)


def setting_options(command: Callable[..., None]) -> Callable[..., None]:
    config_help = "The settings file. [perfbisect.toml, here or at the top of the repository]"
    command = click.option("--config", type=click.Path(exists=True, dir_okay=False, path_type=Path), help=config_help)(
        command
    )
    for names, metavar, text in reversed(_OPTIONS):
        command = click.option(*names.split(), metavar=metavar, multiple=names in _REPEATABLE, help=text)(command)
    return command


def settings_from(config: Path | None, **options: Any) -> "Settings":
    from perfbisect import settings

    given = {name: value for name, value in options.items() if value not in (None, ())}
    for name in given.keys() & {"build_flags", "bench_flags"}:
        given[name] = " ".join(given[name])
    return settings.load(given, config or settings.find_file(given.get("repo", ".")))
