"""What every build system has to say for itself."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from perfbisect.lab.cache import digest_of, key_of
from perfbisect.lab.hosts.process import Command, Shell
from perfbisect.platforms import CONVENTIONS

BUILD_FILE = re.compile(
    r"(.*/)?(CMakeLists\.txt|.*\.cmake|meson\.\w+|meson_options\.txt|\w*[Mm]akefile|.*\.mk|setup\.py|build\.(rs|sh))"
)
_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|dll)")
# The marks of CUDA, HIP, SYCL, Vulkan, Metal, OpenCL and WebGPU in a binary.
_GPU_CODE = (
    *(b".nv_fatb", b"cuModuleLoad", b"__CLANG_OFFLOAD_BUNDLE__", b"hipRegisterFatBinary", b"vkCreateShaderModule"),
    *(b"MTLCreateSystemDefaultDevice", b"clBuildProgram", b"wgpuDeviceCreateShaderModule"),
)
_NOT_READ_AT_RUN_TIME = re.compile(
    r"\.(git|ninja_).*|.+\.(o|a|d|c|cc|cpp|cxx|cu|h|hpp|m|md|mk|cmake|ninja)"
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
    has_role: Callable[[str], bool]
    """Whether a name is that of a benchmark or a quantiser."""

    @cached_property
    def output(self) -> Path:
        taken = (self.source / "build").is_file()
        return self.source / ("build-output" if taken else "build")

    @property
    def venv(self) -> Path:
        return self.source.parent / "venv"

    @property
    def venv_programs(self) -> Path:
        return self.venv / CONVENTIONS.venv_programs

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
        made = (file for file in self.files() if file not in before and not is_library(file))
        nearest_last = sorted(filter(is_program, made), key=lambda file: (-len(file.parts), file))
        return by_name(nearest_last)


def is_library(file: Path) -> bool:
    return bool(_LIBRARY.fullmatch(file.name)) and file.is_file()


is_program = CONVENTIONS.is_program


def by_name(programs: Iterable[Path]) -> dict[str, Path]:
    """Of several with one name, the last counts."""
    return {CONVENTIONS.program_name(program): program for program in programs}


class Builder(ABC):
    """Builds one workspace."""

    name: ClassVar[str]
    rank: ClassVar[int] = 100
    """Of the builders that a revision has, the lowest is used."""
    tool: ClassVar[str | None] = None
    """The program that the user has to install."""
    needs_compiler: ClassVar[bool] = True
    needs_git: ClassVar[bool] = False

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @classmethod
    @abstractmethod
    def detects(cls, tree: Tree) -> bool: ...

    @classmethod
    def leads(cls, tree: Tree, others: Collection[str], programs: Collection[str]) -> bool:
        """Whether it goes before the `others` that were detected, whatever their rank. --bench runs `programs`."""
        return False

    @abstractmethod
    def configure(self) -> Mapping[str, Path]:
        """Prepare a release build. Returns the programs by name, each with the path that it will have."""

    @abstractmethod
    def compile(self, programs: Collection[str]) -> None:
        """Build these programs and the plug-ins that they may load, or the default target if there are none."""

    def definition(self) -> Iterable[Path]:
        """The files that the build system itself read."""
        return ()

    def identify(self, programs: Collection[Path]) -> Mapping[Path, str] | None:
        """Give each program a digest of itself and of all that it may read. None where that cannot be known."""
        libraries = sorted(filter(is_library, self.workspace.files()))
        own_paths = {os.fsencode(self.workspace.source), os.fsencode(self.workspace.source.as_posix())}
        for file in (*programs, *libraries):
            content = file.read_bytes()
            is_script = content.startswith(b"#!") or file.suffix in (".bat", ".cmd")
            # Kernels and shaders are compiled out of the compiler stand-in's sight, some only when the program runs.
            if is_script or any(mark in content for mark in (*own_paths, *_GPU_CODE)):
                return None
        shared = self._data(programs), self._named_digest(libraries)
        return {program: key_of(digest_of([program]), shared) for program in programs}

    def _data(self, programs: Collection[Path]) -> str:
        """Covers every file of the revision but source code and documents, and what lies beside the programs."""
        folders, output = {program.parent for program in programs}, self.workspace.output
        return self._named_digest(
            file
            for file in self.workspace.files()
            if (file.parent in folders or not file.is_relative_to(output))
            and file not in programs
            and file.is_file()
            and not _NOT_READ_AT_RUN_TIME.fullmatch(file.name)
        )

    def _named_digest(self, files: Iterable[Path]) -> str:
        ordered = sorted(files)
        return key_of([file.relative_to(self.workspace.source) for file in ordered], digest_of(ordered))

    def search_paths(self, programs: Iterable[Path]) -> dict[str, set[Path]]:
        """The folders in which the revision's own code lies, by the variable that would find it."""
        libraries = {file.parent for file in self.workspace.files() if is_library(file)}
        paths = {"PATH": {program.parent for program in programs if is_program(program)}}
        return paths | {name: paths.get(name, set()) | libraries for name in CONVENTIONS.library_variables}

    def gather_libraries(self, programs: Iterable[Path]) -> None:
        """Where a program does not record where its libraries were built, put them beside it: it looks there first."""
        if not CONVENTIONS.has_run_paths:
            libraries = list(filter(is_library, self.workspace.output.rglob("*")))
            for folder in {program.parent for program in programs if is_program(program)}:
                for library in libraries:
                    if not (folder / library.name).exists():
                        shutil.copy(library, folder)

    def tidy(self) -> None:
        """Free the space of the object files that the build made."""
        for file in self.workspace.output.rglob("*"):
            if file.suffix == CONVENTIONS.object_suffix and file.is_file():
                file.unlink()
