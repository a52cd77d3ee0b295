"""The options that are also settings in perfbisect.toml. `perfbisect.settings` checks their values."""

from collections.abc import Callable, Collection, Mapping, Sequence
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
    ("--cpus", "CPUS", "Pin the benchmark to these CPUs: 0x1e, 0-3,8, physical, performance, efficiency or node0."),
    ("--env", "NAME=VALUE", "A variable for the benchmark; repeatable."),
    ("--protocol", "bench|cli", "Run the program like llama-bench or like llama-cli. [bench, if both ends have it]"),
    ("--bench-flags", "FLAGS", "More flags for the benchmark program."),
    ("--bench", "COMMAND", "Your own benchmark, run in the checkout. {model} and {threads} are filled in."),
    ("--pattern", "REGEX", "Read a rate, '(?P<speed>[0-9.]+) rows/s', or a time, 'took (?P<step_ms>[0-9.]+)'."),
    ("--builder", "NAME", "cmake, meson, make or python. [detected]"),
    ("--build-flags", "FLAGS", "More flags for the builder: --build-flags=-DGGML_BLAS=ON."),
    ("--cc", "COMPILER", "The C compiler."),
    ("--cxx", "COMPILER", "The C++ compiler."),
    ("--patch", "FILE", "A diff to apply at every revision."),
    ("--build", "COMMAND", "Your own build, run in the checkout."),
    ("--min-effect", "SHARE", "The smallest change that matters. [3%]"),
    ("--confidence", "SHARE", "The chance that all of a search's intervals hold. [0.99]"),
    ("--budget", "DURATION", "When to stop with what is known. [2h]"),
    ("--timeout", "DURATION", "The limit for one run. [10 times the slower end's time]"),
    ("--cache-limit", "SIZE", "Afterwards, old builds and models are deleted down to this size. [20GB]"),
    ("--cluster", "ADDRESS", "Build and time on the workers of this Dask scheduler."),
    ("--group", "NAME", "Use only the workers of this kind: its key, or a part of its description."),
    ("--json", "FILE", "Also write the result as JSON; - for standard output."),
    ("--config", "FILE", "The settings file. [perfbisect.toml, at the top of the repository or else here]"),
)


def setting_options(
    hidden: Collection[str] | bool = (), without: Collection[str] = (), repeatable: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Each argument names options by their long names."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for names, metavar, text in reversed(_OPTIONS):
            if (name := names.split()[-1]) not in without:
                unlisted = hidden if isinstance(hidden, bool) else name in hidden
                multiple = name in (*_REPEATABLE, *repeatable)
                command = click.option(*names.split(), metavar=metavar, multiple=multiple, hidden=unlisted, help=text)(
                    command
                )
        return command

    return decorate


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


def as_lists(given: Mapping[str, Any]) -> dict[str, list[str]]:
    return {name: list(value) if isinstance(value, tuple) else [value] for name, value in given.items()}


def as_given(lists: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """What click would make of these values."""
    repeatable = [name[2:].replace("-", "_") for name in _REPEATABLE]
    return {name: tuple(values) if name in repeatable else values[-1] for name, values in lists.items() if values}


def as_command(command: str, given: Mapping[str, Any], *arguments: str) -> str:
    from perfbisect.workflows.request import Request

    return str(Request(command, arguments, as_lists(given)).redacted())


def settings_from(given: Mapping[str, Any]) -> "Settings":
    from perfbisect import settings

    values = {name: " ".join(value) if name.endswith("_flags") else value for name, value in given.items()}
    config = values.pop("config", None)
    return settings.load(values, Path(config) if config else settings.find_file(values.get("repo", ".")))
