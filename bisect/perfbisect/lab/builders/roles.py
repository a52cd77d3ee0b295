"""Finds programs by what they do, since they get renamed and may leave a stub under the old name."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from perfbisect.errors import RevisionFailed
from perfbisect.lab.builders.base import Builder, is_program
from perfbisect.lab.hosts.process import Answer, Shell

_OPTION = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")
_HELP_TIMEOUT = 20  # seconds; a GPU back end may start up before the options are read
_FEW = 3  # programs; a project with more has one for each job, and no subcommands


class NoProgram(RevisionFailed):
    """The revision has no program in the role that the benchmark needs."""


@dataclass(frozen=True)
class Role:
    name: str
    last_words: tuple[str, ...]
    """Of a program's name, likeliest first."""
    takes_model_option: bool = True

    def candidates(self, names: Iterable[str]) -> list[str]:
        """The names that suggest the role, likeliest first: a variant has a longer name than the main program."""
        ranked = []
        for name in names:
            words = re.split("[-_]", name)
            if words[-1] in self.last_words and words[0] != "test":
                ranked.append((self.last_words.index(words[-1]), len(words), len(name), name))
        return [rank[-1] for rank in sorted(ranked)]


QUANTIZE = Role("quantize", ("quantize", "quantise"), takes_model_option=False)


@dataclass(frozen=True)
class Found:
    path: Path
    subcommand: tuple[str, ...]
    options: frozenset[str]
    fit: Literal["yes", "unknown", "no"]
    """Whether its --help bears the role out."""


def find_programs(
    builder: Builder, available: Mapping[str, Path], benchmark: Role | None, others: Sequence[Role], shell: Shell
) -> dict[Role, Found]:
    """Builds only those that it tries. The `others` may be missing."""
    if benchmark is None:
        return _by_name(builder, available, others, shell)
    roles = [benchmark, *others]
    found = _by_name(builder, available, roles, shell) if benchmark.candidates(available) else {}
    if benchmark not in found:
        found = _by_subcommand(builder, available, roles, shell)
    if benchmark not in found:
        raise NoProgram("it has no benchmark program, such as llama-bench, main or llama-cli; give --bench")
    return _by_name(builder, available, [role for role in others if role not in found], shell) | found


def _by_name(builder: Builder, available: Mapping[str, Path], roles: Sequence[Role], shell: Shell) -> dict[Role, Found]:
    """Build the likeliest program for each role, and the next one while its --help does not bear the name out."""
    waiting = {role: role.candidates(available) for role in roles}
    found: dict[Role, Found] = {}
    while trying := {role: names.pop(0) for role, names in waiting.items() if names}:
        _compile(builder, available, list(trying.values()))
        for role, name in trying.items():
            if is_program(path := available[name]):
                tried = _judge(role, path, (), _help(shell, path))
                if tried.fit == "yes":
                    waiting[role].clear()
                if tried.fit == "yes" or (tried.fit == "unknown" and role not in found):
                    found[role] = tried
    return found


def _by_subcommand(
    builder: Builder, available: Mapping[str, Path], roles: Sequence[Role], shell: Shell
) -> dict[Role, Found]:
    """As in `engine bench`. Deeper folders hold a build's own tools."""
    depth = min((len(path.parts) for path in available.values()), default=0)
    if not 0 < len(names := [name for name, path in available.items() if len(path.parts) == depth]) <= _FEW:
        return {}
    _compile(builder, available, names)
    found: dict[Role, Found] = {}
    for path in filter(is_program, map(available.__getitem__, names)):
        overview = _help(shell, path)
        for role in roles:
            for word in filter(re.findall(r"[\w-]+", overview.text).__contains__, role.last_words):
                answer = _help(shell, path, word)
                if (
                    answer != overview
                    and not answer.code
                    and (tried := _judge(role, path, (word,), answer)).fit == "yes"
                ):
                    found.setdefault(role, tried)
    return found


def _compile(builder: Builder, available: Mapping[str, Path], names: Sequence[str]) -> None:
    builder.compile(names)
    builder.gather_libraries(available[name] for name in names)


def _help(shell: Shell, program: Path, *subcommand: str) -> Answer:
    return shell.output([program, *subcommand, "--help"], program.parent, _HELP_TIMEOUT)


def _judge(role: Role, program: Path, subcommand: tuple[str, ...], answer: Answer) -> Found:
    options = frozenset(_OPTION.findall(answer.text))
    explains = "usage" in answer.text.lower()
    if options & {"-m", "--model"} or (explains and not role.takes_model_option):
        return Found(program, subcommand, options, "yes")
    is_stub = answer.code and not explains and re.search("deprecated|renamed|instead", answer.text)
    takes_no_model = role.takes_model_option and options & {"-h", "--help"} and len(options) > 2
    return Found(program, subcommand, frozenset(), "no" if is_stub or takes_no_model else "unknown")
