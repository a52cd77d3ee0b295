"""Stands in for the compiler: `python object_cache.py COMPILER ARGUMENTS...`.

It reuses an object file when the preprocessed source and the flags are the same, whichever revision and folder
they came from, and notes which files each compile read. It starts once per compile, so it imports little.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

SOURCE, INPUTS, OBJECTS = "PERFBISECT_SOURCE", "PERFBISECT_INPUTS", "PERFBISECT_OBJECTS"

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".C", ".m", ".mm")
# With these the result depends on more than the preprocessed text, or is more than the object file.
_UNCACHEABLE_FLAG = re.compile(
    r"@|-(E|S|M|MM|MJ.*|Xclang|Xassembler|Xpreprocessor|include-pch|arch)$|-W[ap],|-B|--?(specs|save-temps|coverage)"
    r"|-f(profile|auto-profile|branch-prob|test-coverage|module|plugin|pass-plugin|stack-usage|dump|sanitize-|time-)"
    r"|-gsplit|-Winvalid-pch"
)
_UNCACHEABLE_TEXT = (b".incbin", b".include")


def main(compiler: str, arguments: list[str]) -> int:
    root = os.environ.get(SOURCE)
    sources = [word for word in arguments if word.endswith(_SOURCE_SUFFIXES) and not word.startswith("-")]
    if not root or not sources:
        os.execv(compiler, [compiler, *arguments])
    # Without the folder's name in it, the same source gives the same bytes at every revision.
    command = [compiler, f"-ffile-prefix-map={root}=.", *arguments]
    if "-c" not in arguments or len(sources) > 1 or any(map(_UNCACHEABLE_FLAG.match, arguments)):
        _note_inputs(sources)
        os.execv(compiler, command)
    target = _value(arguments, "-o") or Path(sources[0]).with_suffix(".o").name
    text = _preprocess(command, target) if target not in ("-", os.devnull) else None
    if text is None or any(directive in text for directive in _UNCACHEABLE_TEXT):
        os.execv(compiler, command)

    flags = "\0".join([*command, str(Path.cwd())]).replace(root, "")
    kept = Path(os.environ[OBJECTS], hashlib.sha256(os.fsencode(flags) + text).hexdigest() + ".o")
    kept.parent.mkdir(parents=True, exist_ok=True)
    with kept.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # revisions that build side by side share most of their objects
        if kept.exists():
            shutil.copyfile(kept, target)
        elif status := subprocess.call(command, close_fds=False):
            return status
        else:
            Path(shutil.copyfile(target, kept.with_suffix(".part"))).replace(kept)
    return 0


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
    names = re.findall(r"(?:\\.|[^\s\\])+", os.fsdecode(dependencies.read_bytes()))
    _note_inputs([re.sub(r"\\(.)", r"\1", name) for name in names if not name.endswith(":")])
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


def _note_inputs(names: list[str]) -> None:
    folder = Path.cwd()
    with Path(os.environ[INPUTS]).open("ab") as inputs:
        inputs.write(os.fsencode("".join(f"{folder / name}\n" for name in names)))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
