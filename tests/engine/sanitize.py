"""Build the engine with a sanitizer of GCC, and run tests on that build. Linux only.

python tests/engine/sanitize.py address tests/engine/test_fuzz.py
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click

from perfbisect_engine import kernels

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = "perfbisect_engine"
RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}
OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=1024",  # Python frees little at its exit
    "TSAN_OPTIONS": "halt_on_error=1",
    "OPENBLAS_NUM_THREADS": "1",  # the sanitizer cannot see how that library's threads wait for each other
}


def build(folder: Path, sanitizer: str, isas: list[str]) -> None:
    """A copy of the package in `folder`, with its extensions. A second build compiles only what has changed."""
    shutil.rmtree(folder / PACKAGE, ignore_errors=True)
    ignored = shutil.ignore_patterns("*.so")
    shutil.copytree(ROOT / "inference" / PACKAGE, folder / PACKAGE, ignore=ignored)
    (folder / "meson.build").write_text(
        f"project('engine', 'c', 'cython')\nengine_isas = {isas}\nsubdir('{PACKAGE}')\n"
    )
    options = [f"-Db_sanitize={sanitizer}", "-Db_lundef=false", "-Dbuildtype=release", "-Dc_args=-g1"]
    subprocess.run(["meson", "setup", "--reconfigure", "build", *options], cwd=folder, check=True)
    subprocess.run(["meson", "compile", "-C", "build"], cwd=folder, check=True)
    for extension in (folder / "build" / PACKAGE).glob("*.so"):
        shutil.copy(extension, folder / PACKAGE / "kernels")


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--isa", "isas", multiple=True, help="[default: the fastest that this CPU runs]")
@click.argument("sanitizer", type=click.Choice(list(RUNTIMES)))
@click.argument("for_pytest", nargs=-1, required=True)
def main(isas: tuple[str, ...], sanitizer: str, for_pytest: tuple[str, ...]) -> None:
    folder = ROOT / "build" / f"sanitize-{sanitizer}"
    build(folder, sanitizer, list(isas) or kernels.supported()[:1])
    runtime = subprocess.check_output(["gcc", f"-print-file-name={RUNTIMES[sanitizer]}"], text=True).strip()
    environment = {"PYTHONPATH": f"{folder}:{ROOT / 'bisect'}", "ENGINE_SANITIZER": sanitizer, **OPTIONS}
    # The runtimes need fixed addresses, and must be loaded before Python.
    command = ["setarch", "--addr-no-randomize", "env", f"LD_PRELOAD={runtime}", sys.executable, "-m", "pytest", "-s"]
    sys.exit(subprocess.run([*command, *for_pytest], env=os.environ | environment, check=False).returncode)


if __name__ == "__main__":
    main()
