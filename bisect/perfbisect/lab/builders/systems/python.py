"""A Python package, installed into a virtual environment of its own and never as an editable one."""

import shutil
import sys
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import distributions
from pathlib import Path

from uv import find_uv_bin

from perfbisect.lab.builders.base import Builder, Tree, by_name
from perfbisect.lab.cache import key_of
from perfbisect.platforms import CONVENTIONS

_BACKENDS_THAT_DRIVE_A_BUILD_SYSTEM = (b"mesonpy", b"scikit_build", b"scikit-build")


class Python(Builder):
    name = "python"
    rank = 40
    needs_compiler = False
    needs_git = True  # versions commonly come from `git describe`

    @classmethod
    def detects(cls, tree: Tree) -> bool:
        project = tree.read("pyproject.toml") if "pyproject.toml" in tree.paths else b""
        return "setup.py" in tree.paths or b"[project]" in project or b"[build-system]" in project

    @classmethod
    def leads(cls, tree: Tree, others: Collection[str], programs: Collection[str]) -> bool:
        """Whether the package is the product, and not some scripts beside a native project."""
        project = tree.read("pyproject.toml") if "pyproject.toml" in tree.paths else b""
        if any(backend in project for backend in _BACKENDS_THAT_DRIVE_A_BUILD_SYSTEM):
            return True
        if {*others} == {"make"} and any(name.startswith("python") for name in programs):
            return True
        return not any(path.endswith((".c", ".cc", ".cpp", ".cxx")) for path in tree.paths)

    @property
    def _site(self) -> list[Path]:
        return list(self.workspace.venv.glob(CONVENTIONS.venv_packages))

    def configure(self) -> Mapping[str, Path]:
        uv, venv = find_uv_bin(), self.workspace.venv
        self.workspace.run("uv", [uv, "venv", "--no-project", "--python", sys.executable, venv])
        install = [uv, "pip", "install", "--python", str(venv), "--compile-bytecode", *self.workspace.flags, "."]
        self.workspace.run("the build", install)
        # Python looks in the checkout first, where a package would otherwise lack its compiled parts.
        for installed in (entry for site in self._site for entry in site.iterdir()):
            if installed.is_dir() and (unbuilt := self.workspace.source / installed.name).is_dir():
                shutil.copytree(installed, unbuilt, dirs_exist_ok=True)
        # Of all that is installed, only the project itself came from a folder.
        own = (each for each in distributions(path=list(map(str, self._site))) if each.read_text("direct_url.json"))
        names = {file.name for package in own for file in package.files or () if file.parts[0] == ".."}
        return by_name(file for file in self.workspace.venv_programs.iterdir() if file.name in names)

    def compile(self, programs: Collection[str]) -> None:
        """Installing built everything."""

    def identify(self, programs: Collection[Path]) -> Mapping[Path, str]:
        # The installer's own hashes, without the files that hold only the version or this folder's path.
        installed = sorted(
            (str(file), file.hash.value)
            for package in distributions(path=list(map(str, self._site)))
            for file in package.files or ()
            if file.hash and ".dist-info" not in str(file) and file.parts[0] != ".."
        )
        shared, own_path = (installed, self._data(programs)), bytes(self.workspace.venv)
        return {program: key_of(shared, program.read_bytes().replace(own_path, b"")) for program in programs}

    def search_paths(self, programs: Iterable[Path]) -> dict[str, set[Path]]:
        return {"PATH": {self.workspace.venv_programs}, "PYTHONPATH": set(self._site)}
