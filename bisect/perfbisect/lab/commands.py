"""The user's own shell commands."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from perfbisect.lab.cache import digest_of, key_of
from perfbisect.platforms import CONVENTIONS, SHELL
from perfbisect.settings import expand_home

_LARGEST_SCRIPT = 1 << 20  # bytes; anything larger is a tool such as the interpreter


def command_words(command: str) -> list[str]:
    """Its words and operators, without the files that it writes to."""
    words = [";"]
    with contextlib.suppress(ValueError):  # the shell will complain of an open quote itself
        words += SHELL.lexer(command)
    return [word for before, word in pairwise(words) if ">" not in before]


def programs_of(command: str) -> list[str]:
    """The word that each of its simple commands starts with."""
    words = [word for word in command_words(command) if not re.match(r"\w+=", word)]
    return [word for before, word in pairwise([";", *words]) if before in (";", "&", "&&", "|", "||", "(")]


def installed_programs(command: str | None) -> list[str]:
    """A digest of each program that the command takes from PATH, such as an interpreter or a compiler."""
    found = (shutil.which(name) for name in programs_of(command or "") if Path(name).name == name)
    return [digest_of([Path(file)]) for file in found if file and os.access(file, os.R_OK)]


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
        if (file.suffix in (".sh", ".py", ".ps1") or CONVENTIONS.is_program(file))
        and file.stat().st_size < _LARGEST_SCRIPT
    ]
    return key_of(command, digest_of(scripts))
