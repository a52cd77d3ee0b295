"""llama.cpp's ways of writing a command line, and its flags for choices that the engine does not have."""

import re
from collections.abc import Callable

import click

from perfbisect_engine.cli.options import Command, together

_FLASH = ("-fa", "--flash-attn")  # takes a value in some of llama.cpp's programs and revisions, and none in others
_ESCAPES = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"'": b"'", b'"': b'"', b"\\": b"\\"}


class WholeFlags(click.Command):
    """Reads --top_k as --top-k, and an unknown -name as one flag, where click would see -n with the value "ame"."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        known = {name: option for option in options for name in option.opts + option.secondary_opts}
        words, is_value = list(args), False
        for index, word in enumerate(args):
            if is_value:
                is_value = False
                continue
            if word == "--":
                break
            name, equals, value = word.partition("=")
            if name.startswith("--"):
                name = name.replace("_", "-")
                words[index] = name + equals + value
            if name in known:
                is_value = not (equals or known[name].is_flag or name in _FLASH)
            elif re.match(r"-[A-Za-z][A-Za-z_-]", name):
                raise click.NoSuchOption(name, ctx=ctx)
        return super().parse_args(ctx, words)


def unescape(text: str) -> str:
    """Replace backslash escapes. One that is unknown stays as it is."""

    def meaning(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 16)]) if match[1] else _ESCAPES.get(match[2], match[0])

    data = re.sub(rb"\\(?:x([0-9a-fA-F]{2})|(.))", meaning, text.encode(errors="surrogateescape"))
    return data.decode(errors="surrogateescape")


def only(*names: str, value: str, because: str) -> Callable[[Command], Command]:
    """An option that accepts just the value that says what the engine does anyway."""

    def check(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> None:
        if any(text != value for text in texts):
            raise click.BadParameter(f"only {value} is possible, because {because}")

    about = f"Only {value}: {because}."
    return click.option(*names, metavar=value, multiple=True, expose_value=False, callback=check, help=about)


def _note_flash(_context: click.Context, _option: click.Parameter, text: str | None) -> None:
    if text:
        click.echo("Note: -fa changes nothing, because the engine has one way to compute attention.", err=True)


fixed_choices = together(
    only("-ngl", "--n-gpu-layers", "--gpu-layers", value="0", because="the engine runs on the CPU"),
    only("-ctk", "--cache-type-k", value="f16", because="the cache has one type"),
    only("-ctv", "--cache-type-v", value="f16", because="the cache has one type"),
    click.option(
        *_FLASH,
        type=click.Choice(["0", "1", "on", "off", "auto"]),
        is_flag=False,
        flag_value="on",
        expose_value=False,
        callback=_note_flash,
        help="Changes nothing, and says so.",
    ),
)
