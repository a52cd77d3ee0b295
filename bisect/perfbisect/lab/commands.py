"""The user's own shell commands."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from perfbisect.lab.cache import digest_of
from perfbisect.platforms import SHELL
from perfbisect.settings import expand_home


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


def named_paths(words: Iterable[str]) -> Iterator[Path]:
    """The places outside the checkout that these words name."""
    return filter(Path.is_absolute, (Path(os.path.expandvars(expand_home(word))) for word in words))


def named_files(words: Iterable[str]) -> Iterator[Path]:
    return filter(os.path.isfile, named_paths(words))
