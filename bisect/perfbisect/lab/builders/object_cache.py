"""Stands in for the compiler: `python object_cache.py COMPILER ARGUMENTS...`.

It reuses an object file when the preprocessed source and the flags are the same, whichever revision and folder
they came from, and notes each compile's flags and the files that it read. It does likewise for Cython, whose own
cache is tied to one folder. It starts once per compile, so it imports little.
"""

import hashlib
import os
import re
import subprocess
import sys
from io import TextIOBase
from pathlib import Path

SOURCE, INPUTS, OBJECTS = "PERFBISECT_SOURCE", "PERFBISECT_INPUTS", "PERFBISECT_OBJECTS"
"""Each line of the file of inputs has a path, and for a compiled file its flags, all parted by NUL."""

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".C", ".m", ".mm")
# With these the result depends on more than the preprocessed text, or is more than the object file.
_UNCACHEABLE_FLAG = re.compile(
    r"@|-(E|S|M|MM|MJ.*|Xclang|Xassembler|Xpreprocessor|include-pch)$|-W[ap],|-B|--?(specs|save-temps|coverage)"
    r"|-f(profile|auto-profile|branch-prob|test-coverage|module|plugin|pass-plugin|stack-usage|dump|sanitize-|time-)"
    r"|-gsplit"
)
_TELLING_FLAG = re.compile(r"-(?:[ODUfmgl].*|std=.*|pthread|static|-param.*)")  # those that can change the speed
_UNCACHEABLE_TEXT = (b".incbin", b".include")


def main(compiler: str, arguments: list[str]) -> int:
    root = os.environ.get(SOURCE)
    if Path(compiler).name == "cython":
        return _cythonize([compiler, *arguments])
    sources = [word for word in arguments if word.endswith(_SOURCE_SUFFIXES) and not word.startswith("-")]
    if not root or not sources:
        os.execv(compiler, [compiler, *arguments])
    _note_inputs(sources, [word for word in arguments if _TELLING_FLAG.fullmatch(word)])
    # Without the folder's name in it, the same source gives the same bytes at every revision.
    command = [compiler, f"-ffile-prefix-map={root}=.", *arguments]
    several = len(sources) > 1 or arguments.count("-arch") > 1  # CMake names one architecture on every Arm Mac
    if "-c" not in arguments or several or any(map(_UNCACHEABLE_FLAG.match, arguments)):
        os.execv(compiler, command)
    target = _value(arguments, "-o") or Path(sources[0]).with_suffix(".o").name
    text = _preprocess(command, target) if target not in ("-", os.devnull) else None
    if text is None or any(directive in text for directive in _UNCACHEABLE_TEXT):
        os.execv(compiler, command)

    kept = _place(command, text)
    with _locked(kept):
        if (content := _kept(kept)) is not None:
            Path(target).write_bytes(content)
        elif status := subprocess.call(command, close_fds=False):
            return status
        else:
            _keep(Path(target).read_bytes(), kept)
    return 0


def _cythonize(command: list[str]) -> int:
    """The list of files that the last such command read tells which contents to look the result up by."""
    root, target = os.environ.get(SOURCE), Path(_value(command, "-o") or "")
    if not (root and target.name and "-M" in command):
        os.execv(command[0], command)
    dependencies, last_read = Path(f"{target}.dep"), _place(command, b"")

    def place() -> Path:
        names = _names(dependencies.read_text())
        _note_inputs(names)
        files = [*map(Path, names), *(Path(name).with_suffix(".pxd") for name in names)]  # which needs no import
        return _place(command, repr([file.exists() and file.read_bytes() for file in files]).encode())

    with _locked(last_read):
        if (rule := _kept(last_read)) is not None:
            dependencies.write_text(rule.decode().replace("\0", root))
            if (content := _kept(place())) is not None:
                target.write_bytes(content)
                return 0
        if status := subprocess.call(command, close_fds=False):
            return status
        if not any(target.parent.glob(f"{target.stem}*.h")):  # public declarations make a second output
            _keep(target.read_bytes(), place())
            _keep(dependencies.read_text().replace(root, "\0").encode(), last_read)
    return 0


def _place(command: list[str], content: bytes) -> Path:
    flags = "\0".join([*command, str(Path.cwd())]).replace(os.environ[SOURCE], "")
    flags = re.sub(r"/\.mesonpy-\w+", "", flags)  # meson-python builds in a folder with a random name
    return Path(os.environ[OBJECTS], hashlib.sha256(os.fsencode(flags) + content).hexdigest())


def _locked(place: Path) -> TextIOBase:
    """Revisions that build side by side share most of their objects: one compiles, and the other waits."""
    place.parent.mkdir(parents=True, exist_ok=True)
    lock = place.with_suffix(".lock").open("w")
    if sys.platform != "win32":  # no compiler is wrapped there, but the names above are imported
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _keep(content: bytes, place: Path) -> None:
    place.write_bytes(hashlib.sha256(content).digest() + content)


def _kept(place: Path) -> bytes | None:
    """None if it is missing, half-written or damaged."""
    stored, size = place.read_bytes() if place.exists() else b"", hashlib.sha256().digest_size
    return stored[size:] if hashlib.sha256(stored[size:]).digest() == stored[:size] else None


def _names(rule: str) -> list[str]:
    """The prerequisites in a dependency file."""
    words = re.findall(r"(?:\\.|[^\s\\])+", rule)
    return [re.sub(r"\\(.)", r"\1", word) for word in words if not word.endswith(":")]


def _preprocess(command: list[str], target: str) -> bytes | None:
    """The text that the compiler would see. This also writes the dependency file that the build asked for."""
    wanted = "-MD" in command or "-MMD" in command
    dependencies = Path(_value(command, "-MF") or Path(target).with_suffix(".d" if wanted else ".perfbisect.d"))
    debugging = any(re.match(r"-g(?!0)", word) for word in command)  # only then do line numbers matter
    words = [
        word
        for before, word in zip(["", *command], command, strict=False)
        if word != "-c" and before != "-o" and not word.startswith("-o")
    ]
    words += ["-E", "-MF", str(dependencies), *([] if debugging else ["-P"]), *([] if wanted else ["-MMD"])]
    if "-MT" not in command and "-MQ" not in command:
        words += ["-MQ", target]
    result = subprocess.run(words, capture_output=True, check=False)
    if result.returncode:
        return None
    _note_inputs(_names(os.fsdecode(dependencies.read_bytes())))
    if not wanted:
        dependencies.unlink()
    if not debugging:
        return result.stdout
    return re.sub(rb'(?m)^(# \d+ ")' + re.escape(os.fsencode(os.environ[SOURCE])), rb"\1", result.stdout)


def _value(arguments: list[str], flag: str) -> str | None:
    """The value of the last `-o x` or `-ox`."""
    pairs = zip(arguments, [*arguments[1:], ""], strict=True)
    values = [word.removeprefix(flag) or following for word, following in pairs if word.startswith(flag)]
    return values[-1] if values else None


def _note_inputs(names: list[str], flags: list[str] | None = None) -> None:
    folder, rest = Path.cwd(), "" if flags is None else "\0" + "\0".join(flags)
    with Path(os.environ[INPUTS]).open("ab") as inputs:
        inputs.write(os.fsencode("".join(f"{folder / name}{rest}\n" for name in names)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
