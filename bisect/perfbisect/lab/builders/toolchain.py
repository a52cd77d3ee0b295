"""The compilers and tools that builds use, and the environment that routes compiles through the object cache."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path

from perfbisect.errors import UserError
from perfbisect.lab.builders import object_cache
from perfbisect.lab.builders.base import BUILD_FILE
from perfbisect.lab.cache import digest_of, key_of
from perfbisect.lab.commands import installed_programs
from perfbisect.lab.history import Repository
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.process import Shell
from perfbisect.platforms import CONVENTIONS
from perfbisect.settings import Settings

_COMPILERS = CONVENTIONS.compilers
_BUILD_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CMAKE_ARGS", "CMAKE_GENERATOR", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "MAKEFLAGS", "CUDACXX"),
    *("RUSTFLAGS", "GOFLAGS", *CONVENTIONS.build_variables),
)
_OTHER_TOOLS = ("cmake", "make", "nvcc", "hipcc", "rustc")
_OF_THE_TERMINAL = {"PATH", "PWD", "OLDPWD", "SHLVL", "TERM", "COLUMNS", "LINES", "_"}
_SHIM = """#!/bin/sh
PATH={path}
exec {python} -I -S {cache} {compiler} "$@"
"""


def search_path() -> str:
    """The user's PATH, then the tools installed beside perfbisect, such as Ninja."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def find_tool(name: str) -> str | None:
    found = shutil.which(name, path=search_path())
    return str(Path(found).absolute()) if found else None


def version_of(tool: str) -> str:
    return _says([tool, "--version"]).partition("\n")[0]


def _says(command: list[str]) -> str:
    return Shell(Path(os.devnull)).output(command, Path(command[0]).parent).text


class Toolchain:
    def __init__(self, settings: Settings, home: Home, repository: Repository, ends: Collection[str]) -> None:
        self._home = home
        self._variables = {name: os.environ[name] for name in _BUILD_VARIABLES if os.environ.get(name)}
        self._compilers = {name: path for names in _COMPILERS.values() for name in names if (path := find_tool(name))}
        self._chosen: dict[str, str] = {}
        for variable, name in (("CC", settings.cc), ("CXX", settings.cxx or _cxx_beside(settings.cc))):
            if name and not find_tool(name):
                raise UserError(f"The compiler {name} was not found. Install it, or correct --{variable.lower()}.")
            if path := find_tool(name or self._variables.get(variable, "")):
                self._chosen[variable] = Path(path).name if CONVENTIONS.wraps_compilers else Path(path).as_posix()
                # Also under the default name, for a Makefile that ignores the variable.
                self._compilers |= {Path(path).name: path, _COMPILERS[variable][0]: path}
        real = {path: Path(path).resolve() for path in self._compilers.values()}
        versions = {path: (version_of(path), digest_of([file])) for path, file in real.items()}
        self.description = next((versions[self._compilers[n]][0] for n in _COMPILERS["CC"] if n in self._compilers), "")
        self._off_path = "" if self.description else CONVENTIONS.compiler_off_path()
        self.description = self.description or self._off_path
        # Meson builds extensions for this interpreter, so they get this interpreter's Cython.
        if cython := shutil.which("cython", path=sysconfig.get_path("scripts")):
            self._compilers["cython"], versions[cython] = cython, (version("cython"), "")
        # A native build depends on the CPU and the GPUs too.
        about = machine.describe()
        self._compilers_key = key_of(self._compilers, versions, about.cpu, about.instruction_sets)
        others = [_says([tool, "--version"]) for tool in map(find_tool, _OTHER_TOOLS) if tool]
        others += filter(None, [self._off_path, *installed_programs(settings.build), *about.gpus])
        read = {name: os.environ[name] for name in _variables_read(settings, repository, ends)}
        self.key = key_of(self._compilers_key, others, self._variables, read, sys.version)
        self.kind = key_of(
            {name: versions[path] for name, path in self._compilers.items()}, others, self._variables, read
        )
        """Unlike the key, it is the same on a machine that has these tools in other folders."""

    def require(self, tool: str | None, compiler: bool) -> None:
        if compiler and not self.description and "CC" not in self._variables:
            raise UserError(f"No C compiler is on PATH. Install {CONVENTIONS.get_compiler}, or name one with --cc.")
        if tool and not find_tool(tool):
            raise UserError(f"This project builds with {tool}, which is not on PATH. Install it, or use --builder.")

    def environment(self, source: Path, inputs: Path) -> dict[str, str]:
        """For building in `source`. The compilers append the files that they read to `inputs`."""
        variables = self._chosen | CONVENTIONS.build_environment(key_of(source))
        variables["SOURCE_DATE_EPOCH"] = "315532800"  # fixes __DATE__; a wheel can hold nothing older than this, 1980
        if not self._off_path:  # Ninja needs a compiler on PATH, where CMake's own choice of generator does not
            variables["CMAKE_GENERATOR"] = self._variables.get("CMAKE_GENERATOR", "Ninja")
        if not CONVENTIONS.wraps_compilers:
            return variables | {"PATH": search_path()}
        shims, _ = self._home.shelf("compilers").obtain(
            key_of(self._compilers_key, sys.executable, object_cache.__file__, search_path()), self._write_shims
        )
        return variables | {
            "PATH": os.pathsep.join([str(shims / "bin"), search_path()]),
            object_cache.SOURCE: str(source),
            object_cache.INPUTS: str(inputs),
            object_cache.OBJECTS: str(self._home.shelf("objects").root / self._compilers_key),
        }

    def _write_shims(self, folder: Path) -> dict[str, str]:
        (folder / "bin").mkdir()
        for name, compiler in self._compilers.items():
            words = {"path": search_path(), "python": sys.executable, "cache": object_cache.__file__}
            shim = folder / "bin" / name
            shim.write_text(
                _SHIM.format(compiler=shlex.quote(compiler), **{k: shlex.quote(v) for k, v in words.items()})
            )
            shim.chmod(0o755)
        return {}


def _variables_read(settings: Settings, repository: Repository, ends: Collection[str]) -> set[str]:
    """The variables that are set and that the build files mention, as a Makefile does its options."""
    names = set(filter(str.isidentifier, os.environ)) - _OF_THE_TERMINAL
    files = {path for sha in ends for path in repository.files(sha) if BUILD_FILE.fullmatch(path)}
    in_files = repository.files_with_words(names, ends, files) if files else {}
    return names & {*in_files, *re.findall(r"\w+", settings.build or "")}


def _cxx_beside(cc: str | None) -> str | None:
    """g++-13 for gcc-13, so that --cc alone does not mix two compilers."""
    if not cc:
        return None
    if Path(cc).stem in ("cl", "clang-cl"):  # one program for both languages
        return cc
    cxx = re.sub(r"(clang|gcc)(?=[^/\\]*$)", lambda name: "g++" if name[0] == "gcc" else "clang++", cc)
    return cxx if cxx != cc and find_tool(cxx) else None
