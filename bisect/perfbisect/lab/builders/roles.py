"""Finds programs by what they do, since they get renamed and may leave a stub under the old name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perfbisect.lab.hosts.process import Shell

Role = Literal["bench", "cli", "quantize"]

# The last word of a program's name, likeliest first.
_LAST_WORDS: dict[Role, tuple[str, ...]] = {
    "bench": ("bench", "benchmark"),
    "cli": ("completion", "main", "cli"),
    "quantize": ("quantize", "quantise"),
}
_OPTION = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")
_HELP_TIMEOUT = 20  # seconds; a GPU back end may start up before the options are read


@dataclass(frozen=True)
class Help:
    """What a program says of itself."""

    options: frozenset[str]
    fit: Literal["yes", "unknown", "no"]


def candidates(role: Role, names: Iterable[str]) -> list[str]:
    """The names that suggest `role`, likeliest first: a variant has a longer name than the main program."""
    ranked = []
    for name in names:
        words = re.split("[-_]", name)
        if words[-1] in _LAST_WORDS[role] and words[0] != "test":
            ranked.append((_LAST_WORDS[role].index(words[-1]), len(words), len(name), name))
    return [rank[-1] for rank in sorted(ranked)]


def has_role(name: str) -> bool:
    return any(candidates(role, [name]) for role in _LAST_WORDS)


def ask_help(role: Role, program: Path, shell: Shell) -> Help:
    answer = shell.output([program, "--help"], program.parent, _HELP_TIMEOUT)
    options = frozenset(_OPTION.findall(answer.text))
    explains = "usage" in answer.text.lower()
    if options & {"-m", "--model"} or (role == "quantize" and explains):
        return Help(options, "yes")
    is_stub = answer.code and not explains and re.search("deprecated|renamed|instead", answer.text)
    takes_no_model = role != "quantize" and options & {"-h", "--help"} and len(options) > 2
    return Help(frozenset(), "no" if is_stub or takes_no_model else "unknown")
