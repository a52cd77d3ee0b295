"""Programs, files and compilers on Windows."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from perfbisect.platforms.conventions import Conventions
from perfbisect.platforms.hardware import ask
from perfbisect.platforms.windows import api

assert sys.platform == "win32"

_PROGRAMS = (".exe", ".bat", ".cmd")
_FIRST_ERROR = 0xC0000000  # exit statuses from here on are the system's own
_CRASHES = {
    0xC0000005: "access violation",
    0xC000001D: "illegal instruction",
    0xC00000FD: "stack overflow",
    0xC0000135: "a DLL that it needs was not found",
    0xC0000139: "a DLL lacks a function that it needs",
    0xC0000409: "aborted",
}
_VISUAL_C = [f"Microsoft.VisualStudio.Component.VC.Tools.{target}" for target in ("x86.x64", "ARM64")]
_LONG_PATHS = (
    "paths are limited to 260 characters, which a deep build tree can exceed."
    r" Enable Win32 long paths, or set PERFBISECT_HOME to a short folder such as C:\pb"
)


class WindowsConventions(Conventions):
    stop_signals = ("SIGTERM", "SIGBREAK")
    compilers = {"CC": ("cc", "gcc", "cl", "clang"), "CXX": ("c++", "g++", "cl", "clang++")}  # noqa: RUF012
    get_compiler = "Visual Studio's C++ build tools or MinGW"
    build_variables = ("CL", "_CL_", "INCLUDE", "LIB", "CMAKE_GENERATOR_PLATFORM", "CMAKE_GENERATOR_TOOLSET")
    wraps_compilers = has_run_paths = False
    library_variables = ("PATH",)
    object_suffix = ".obj"
    venv_programs, venv_python, venv_packages = "Scripts", "Scripts/python.exe", "Lib/site-packages"

    def is_program(self, file: Path) -> bool:
        return file.suffix.lower() in _PROGRAMS and file.is_file()

    def program_name(self, file: Path) -> str:
        return file.stem if file.suffix.lower() in _PROGRAMS else file.name

    def crash(self, status: int) -> str | None:
        small_negative = status >> 16 == 0xFFFF  # exit(-1)
        return None if status < _FIRST_ERROR or small_negative else _CRASHES.get(status, f"status {status:#x}")

    def compiler_off_path(self) -> str:
        finder = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio/Installer/vswhere.exe")
        if not (finder.is_absolute() and finder.exists()):
            return ""
        query = ["-latest", "-products", "*", "-requiresAny", "-requires", *_VISUAL_C]
        version = ask(str(finder), *query, "-property", "installationVersion").strip()
        return f"Visual Studio {version}" if version else ""

    def build_environment(self, name: str) -> dict[str, str]:
        # Builds share these servers by default, and the first to finish would end them under the others.
        return {"MSBUILDDISABLENODEREUSE": "1", "_MSPDBSRV_ENDPOINT_": name}

    def remove_tree(self, folder: Path, ignore_errors: bool = False) -> None:
        def again(remove: Callable[..., object], path: str, _: object) -> None:
            with contextlib.suppress(*[OSError] * ignore_errors):
                Path(path).chmod(stat.S_IWRITE)  # git makes its objects read-only, which here forbids deleting them
                remove(path)

        # The prefix lifts the limit on a path's length, which git and some compilers write beyond.
        path = os.path.abspath(folder)  # noqa: PTH100 (resolve() would follow a link)
        if os.path.lexists(path) or not ignore_errors:
            shutil.rmtree(path if path.startswith("\\\\") else f"\\\\?\\{path}", onerror=again)

    def link(self, place: Path, target: Path) -> None:
        with contextlib.suppress(OSError):  # it takes a privilege that most users lack
            place.symlink_to(target, target.is_dir())
        if not place.exists():
            (shutil.copytree if target.is_dir() else shutil.copyfile)(target, place)

    def flush(self, file: Path) -> None:
        with file.open("r+b") as stream:  # only a writer may ask for it
            os.fsync(stream.fileno())

    def obstacles(self) -> Iterator[tuple[str, str]]:
        if api.machine_setting(r"SYSTEM\CurrentControlSet\Control\FileSystem", "LongPathsEnabled") != "1":
            yield "Long paths", _LONG_PATHS
