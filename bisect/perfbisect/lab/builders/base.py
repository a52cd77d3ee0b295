"""What every build system has to say for itself."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from perfbisect.lab.cache import digest_of
from perfbisect.lab.hosts.process import Command, Shell

_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|dll)")
_NOT_READ_AT_RUN_TIME = re.compile(
    r"\..*|.+\.(o|a|d|c|cc|cpp|cxx|cu|h|hpp|m|md|mk|cmake|ninja)"
    r"|(GNU)?[Mm]akefile|CMake\w+\.txt|compile_commands\.json|DartConfiguration\.tcl|README.*|LICENSE.*"
)


@dataclass(frozen=True)
class Tree:
    """A revision's files, not checked out."""

    paths: Collection[str]
    read: Callable[[str], bytes]


@dataclass(frozen=True)
class Workspace:
    """A private checkout that nothing was built in before, so no cached option can hide a changed default."""

    source: Path
    shell: Shell
    flags: Sequence[str]
    jobs: int

    @property
    def output(self) -> Path:
        return self.source / "build"

    def run(self, what: str, command: Command) -> None:
        self.shell.check(what, command, self.source)

    def files(self) -> Iterator[Path]:
        for folder, subfolders, names in os.walk(self.source):
            subfolders[:] = [name for name in subfolders if name != ".git"]
            yield from (Path(folder, name) for name in names)

    def new_programs(self, command: Command) -> dict[str, Path]:
        """Build with `command`, and see which programs appear."""
        before = set(self.files())
        self.run("the build", command)
        made = (file for file in self.files() if file not in before and not _LIBRARY.fullmatch(file.name))
        nearest_last = sorted(filter(is_program, made), key=lambda file: (-len(file.parts), file))
        return {file.name: file for file in nearest_last}


def is_program(file: Path) -> bool:
    return file.is_file() and os.access(file, os.X_OK)


class Builder(ABC):
    """Builds one workspace."""

    name: ClassVar[str]
    tool: ClassVar[str | None] = None
    """The program that the user has to install."""
    needs_compiler: ClassVar[bool] = True
    needs_git: ClassVar[bool] = False

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @classmethod
    @abstractmethod
    def detects(cls, tree: Tree) -> bool: ...

    @abstractmethod
    def configure(self) -> Mapping[str, Path]:
        """Prepare a release build. Returns the programs by name, each with the path that it will have."""

    @abstractmethod
    def compile(self, programs: Collection[str]) -> None:
        """Build these programs, or the default target if there are none."""

    def definition(self) -> Iterable[Path]:
        """The files that the build system itself read."""
        return ()

    def seal(self, programs: Collection[Path]) -> Mapping[Path, str] | None:
        """Delete what `programs` cannot need, and give each a digest of all that it can still read.

        Equal digests then mean equal behaviour. Returns None, and keeps the sources, where that cannot be promised.
        """
        files = list(self.workspace.files())
        libraries = sorted(file for file in files if _LIBRARY.fullmatch(file.name) and file.is_file())
        own_path = os.fsencode(self.workspace.source)
        for file in (*programs, *libraries):
            if (content := file.read_bytes()).startswith(b"#!") or own_path in content:
                return None
        resources = sorted(
            file
            for file in files
            if any(file.parent == program.parent for program in programs)
            and file.is_file()
            and not (is_program(file) or _NOT_READ_AT_RUN_TIME.fullmatch(file.name))
        )
        for file in set(files) - {*programs, *libraries, *resources, *(program.resolve() for program in programs)}:
            file.unlink()
        return {program: digest_of([program, *libraries, *resources]) for program in programs}

    def tidy(self) -> None:
        """Free the space of the object files that the build made."""
        for file in self.workspace.output.rglob("*"):
            if file.suffix == ".o" and file.is_file():
                file.unlink()
