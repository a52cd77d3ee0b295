"""One git command."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")  # a missing git is reported on first use, not on import

import git

from perfbisect.errors import UserError
from perfbisect.redaction import redact

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.longpaths=true",  # only Git for Windows reads it
    "log.showSignature=false",
    "apply.whitespace=nowarn",
    # A connection that hangs would hold a job's lock for good.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=600",
)
_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    # Replacements and grafts would hide commits, or give a sha other files than it has elsewhere.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": "",
}
# Git sets these for a hook or an alias. They would turn every command on the user's repository.
_OF_A_HOOK = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")


class GitFailed(UserError):
    def __init__(self, command: str, errors: str, output: str = "") -> None:
        self.output, self.errors = output, errors.strip()
        super().__init__(f"git {command} failed: {self.errors}")

    @property
    def last_line(self) -> str:
        return self.errors.rpartition("\n")[2]


def run_git(folder: Path, *arguments: str | Path, env: Mapping[str, str] = {}, feed: str = "") -> bytes:
    """The output of one git command, which runs no hook and asks no question."""
    for name in _OF_A_HOOK:
        os.environ.pop(name, None)  # GitPython can only add to the environment
    words = list(map(str, arguments))
    with tempfile.TemporaryFile() as stdin:
        stdin.write(feed.encode(errors="surrogateescape"))
        stdin.seek(0)
        try:
            # Given the folder, GitPython would expand a $ in its name, and take the current one if it is missing.
            status, output, errors = git.Git(folder.absolute().anchor).execute(
                ["git", "-C", str(folder.absolute()), *configured(_SETTINGS), *words],
                istream=stdin.fileno(),
                env={**_VARIABLES, **env},
                with_extended_output=True,
                with_exceptions=False,
                stdout_as_string=False,
                strip_newline_in_stdout=False,
            )
        except git.GitCommandNotFound:
            raise UserError("git is not on PATH. Install git and try again.") from None
    if status:
        command = next(word for word in words if re.fullmatch(r"[a-z][a-z-]*", word))
        raise GitFailed(command, redact(errors, words), as_text(output))
    return bytes(output)


def configured(settings: Iterable[str]) -> Iterator[str]:
    """The words that give git these settings for one command."""
    return (word for setting in settings for word in ("-c", setting))


def as_text(output: bytes) -> str:
    """A diff may hold any bytes, which os.fsdecode refuses on Windows."""
    return output.decode(sys.getfilesystemencoding(), "surrogateescape")


def git_version() -> tuple[int, ...]:
    return git.Git().version_info


def borrow_objects(objects: Path, lender: Path) -> None:
    (objects / "info").mkdir(parents=True, exist_ok=True)
    (objects / "info/alternates").write_bytes(f"{quoted(lender)}\n".encode(errors="surrogateescape"))


def quoted(path: Path) -> str:
    """For a list of object folders."""
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
