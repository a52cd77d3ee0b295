"""How a system names programs, treats files and provides compilers. The defaults are those of POSIX."""

import contextlib
import os
import shutil
import signal
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar


class Conventions:
    stop_signals: ClassVar[tuple[str, ...]] = ("SIGTERM", "SIGHUP")
    """What `kill` and a closed terminal send."""
    compilers: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "CC": ("cc", "gcc", "clang"),
        "CXX": ("c++", "g++", "clang++"),
    }
    """In the order in which CMake looks for them."""
    get_compiler: ClassVar[str] = "gcc or clang"
    build_variables: ClassVar[tuple[str, ...]] = ()
    """Those that steer a build on this system alone."""
    wraps_compilers: ClassVar[bool] = True
    """Whether a script can stand in for a compiler, which the object cache needs."""
    has_run_paths: ClassVar[bool] = True
    """Whether a program records where its libraries were built."""
    library_variables: ClassVar[tuple[str, ...]] = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
    object_suffix: ClassVar[str] = ".o"
    venv_programs: ClassVar[str] = "bin"
    venv_python: ClassVar[str] = "bin/python"
    venv_packages: ClassVar[str] = "lib/*/site-packages"

    def is_program(self, file: Path) -> bool:
        return file.is_file() and os.access(file, os.X_OK)

    def program_name(self, file: Path) -> str:
        """What a user types to run it."""
        return file.name

    def crash(self, status: int) -> str | None:
        """What ended a process, if its exit status says that it did not end by itself."""
        if status == -9:
            return "killed, perhaps for lack of memory"
        return signal.strsignal(-status) if status < 0 else None

    def compiler_off_path(self) -> str:
        """Describes a compiler that build systems find although it is not on PATH. Empty if there is none."""
        return ""

    def build_environment(self, name: str) -> dict[str, str]:
        """What keeps the build called `name` apart from those that run beside it."""
        return {}

    def remove_tree(self, folder: Path, ignore_errors: bool = False) -> None:
        try:
            shutil.rmtree(folder)
        except OSError:
            with contextlib.suppress(*[OSError] * ignore_errors):
                _allow_deleting(folder)
            shutil.rmtree(folder, ignore_errors=ignore_errors)

    def link(self, place: Path, target: Path) -> None:
        """Make the file or folder `target` readable at `place` too."""
        place.symlink_to(target)

    def flush(self, file: Path) -> None:
        with file.open("rb") as stream:
            os.fsync(stream.fileno())

    def forget_pages(self, file: Path) -> bool:
        """Take a flushed file out of the page cache. False where that cannot be asked for."""
        return False

    def obstacles(self) -> Iterator[tuple[str, str]]:
        """The system's settings that can break a build, each by name and with its remedy."""
        return iter(())


def _allow_deleting(folder: Path) -> None:
    """Some builds leave folders that may not be written, as Go does with its modules."""
    if folder.is_dir() and not folder.is_symlink():
        folder.chmod(stat.S_IRWXU)
        for inner in folder.iterdir():
            _allow_deleting(inner)
