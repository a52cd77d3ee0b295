"""GNU Make, whose database lists the targets."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from perfbisect.lab.builders.base import Builder, Tree
from perfbisect.platforms import CONVENTIONS

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_RULE = re.compile(r"^(?<!# Not a target:\n)([\w./+-]+):(?!=)", re.MULTILINE)


class Make(Builder):
    name = tool = "make"
    rank = 30

    @classmethod
    def detects(cls, tree: Tree) -> bool:
        return any(name in tree.paths for name in _MAKEFILES)

    def configure(self) -> Mapping[str, Path]:
        workspace = self.workspace
        # Asking after a target that does not exist prints the rules and runs none of them.
        listing = ["make", "--print-data-base", "--question", "--no-builtin-rules", *workspace.flags, ".DEFAULT"]
        database = workspace.shell.output(listing, workspace.source).text
        phony = " ".join(re.findall(r"^\.PHONY:(.*)", database, re.MULTILINE)).split()
        self._targets = {
            CONVENTIONS.program_name(Path(target)): target for target in _RULE.findall(database) if target not in phony
        }
        if any(map(workspace.has_role, self._targets)):
            self._programs = {name: workspace.source / rule for name, rule in self._targets.items() if "." not in name}
            self._companions = _companions(database)
            return self._programs
        self._targets = {}  # the default target makes the programs under names that the rules do not show
        return workspace.new_programs(self._command())

    def compile(self, programs: Collection[str]) -> None:
        if self._targets:  # a rule may put its program elsewhere than its name says
            targets = [*map(self._targets.__getitem__, programs), *(self._companions if programs else ())]
            self._programs |= self.workspace.new_programs(self._command(*targets))

    def definition(self) -> Iterable[Path]:
        return (file for file in self.workspace.files() if file.name in _MAKEFILES or file.suffix == ".mk")

    def _command(self, *targets: str) -> list[str]:
        return ["make", f"-j{self.workspace.jobs}", *self.workspace.flags, *targets]


def _companions(database: str) -> list[str]:
    """What the default target makes besides programs and their parts: plug-ins, shaders and data."""
    goal = re.findall(r"^\.DEFAULT_GOAL :?= (\S+)", database, re.MULTILINE)[-1:]
    rules = re.findall(rf"^{re.escape(''.join(goal))}:(?!=)(.*)", database, re.MULTILINE) if goal else []
    needed = " ".join(rule for rule in rules if "=" not in rule).split()
    return [name for name in needed if Path(name).suffix not in ("", ".exe", ".o", ".obj", ".a", ".lib")]
