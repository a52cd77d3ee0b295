"""The user's own shell commands."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from perfbisect.lab.cache import digest_of, key_of
from perfbisect.settings import expand_home

_LARGEST_SCRIPT = 1 << 20  # bytes; anything larger is a tool such as the interpreter


def command_words(command: str) -> list[str]:
    """Its words and operators, without the files that it writes to."""
    lexer = shlex.shlex(command.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = [";"]
    with contextlib.suppress(ValueError):  # the shell will complain of an open quote itself
        words += lexer
    return [word for before, word in pairwise(words) if ">" not in before]


def programs_of(command: str) -> list[str]:
    """The word that each of its simple commands starts with."""
    words = [word for word in command_words(command) if not re.match(r"\w+=", word)]
    return [word for before, word in pairwise([";", *words]) if before in (";", "&", "&&", "|", "||", "(")]


def named_files(words: Iterable[str]) -> Iterator[Path]:
    """The files outside the checkout that these words name."""
    for word in words:
        file = Path(os.path.expandvars(expand_home(word)))
        with contextlib.suppress(OSError):  # the word is no path
            if file.is_absolute() and file.is_file():
                yield file


def command_key(command: str) -> str:
    """Changes with the command, and with the scripts outside the repository that it runs."""
    scripts = [
        file
        for file in named_files(command_words(command))
        if (file.suffix in (".sh", ".py") or os.access(file, os.X_OK)) and file.stat().st_size < _LARGEST_SCRIPT
    ]
    return key_of(command, digest_of(scripts))


def fill(command: str, values: Mapping[str, object]) -> str:
    """Put the values in for {name}, quoted to suit the place. Other braces are the shell's or awk's, and stay."""
    names = "|".join(values)
    quote = ""

    def replace(match: re.Match[str]) -> str:
        nonlocal quote
        if match[1]:  # inside quotes, step out of them and back in
            return quote + shlex.quote(str(values[match[1]])) + quote
        if match[0] == quote or (match[0] in "'\"" and not quote):
            quote = "" if quote else match[0]
        elif quote == "'" and match[0] == "\\'":  # a backslash escapes nothing there
            quote = ""
        return match[0]

    return re.sub(rf"""(?<!\$)\{{({names})\}}|\\.|['"]""", replace, command)
