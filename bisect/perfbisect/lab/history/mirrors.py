"""Bare copies of remote repositories. A URL goes on the command line alone, so no credentials reach a copy."""

import contextlib
import re
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from perfbisect.errors import UserError
from perfbisect.lab.cache import Shelf, key_of
from perfbisect.lab.history.running import GitFailed, as_text, run_git
from perfbisect.redaction import redact, without_credentials

_IN_THE_FOREGROUND = ("-c", "gc.autoDetach=false")  # or it would repack while a benchmark runs
_FETCH = (*_IN_THE_FOREGROUND, "fetch", "--quiet", "--no-write-fetch-head", "--update-shallow")
_REFS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$PERFBISECT_USER" "$PERFBISECT_PASSWORD"; }; f'


def name_of(url: str) -> str:
    return without_credentials(url).partition("?")[0]


def mirror(url: str, shelf: Shelf, commit: str | None = None) -> Path:
    """The copy, brought up to date. If only `commit` is wanted, a copy that has it will do as it is."""

    def create(entry: Path) -> dict[str, str]:
        is_sha256 = re.match(rb"[0-9a-f]{64}", run_git(entry, "ls-remote", "--", url))
        run_git(entry, "init", "--quiet", "--bare", f"--object-format={'sha256' if is_sha256 else 'sha1'}", "git")
        return {}

    try:
        folder = shelf.obtain(key_of(name_of(url)), create)[0] / "git"
        with FileLock(folder.with_name("fetching.lock")):
            if not (commit and _has(folder, commit)):
                _update(folder, url)
            if commit and not _has(folder, commit):  # a forge also serves what no branch holds
                with contextlib.suppress(GitFailed):
                    run_git(folder, *_FETCH, "--", url, f"{commit}:refs/kept/{commit}")
    except GitFailed as failure:
        problem = f"Cannot fetch {name_of(url)}. Check the URL and your access to it.\n{failure.errors}"
        raise UserError(redact(problem, [url])) from None
    return folder


def as_origin(url: str) -> tuple[list[str], dict[str, str]]:
    """The settings and variables with which Git LFS finds a copy's files. It logs the settings."""
    if not (match := re.match(r"(https?://)([^/]*)@([^/]*)", url)):
        return [f"remote.origin.url={url}"], {}
    user, _, password = map(unquote, match[2].partition(":"))
    helper = f"credential.{match[1]}{match[3]}.helper="
    settings = [f"remote.origin.url={name_of(url)}", helper, helper + _HELPER]
    return settings, {"PERFBISECT_USER": user, "PERFBISECT_PASSWORD": password}


def _has(folder: Path, commit: str) -> bool:
    return run_git(folder, "cat-file", "--batch-check=%(objecttype)", feed=commit) == b"commit\n"


def _update(folder: Path, url: str) -> None:
    for left in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):  # by a fetch that was killed
        left.unlink()
    head = as_text(run_git(folder, "ls-remote", "--symref", "--", url, "HEAD"))
    run_git(folder, *_FETCH, "--prune", "--", url, *_REFS)
    if branch := re.match(r"ref: (\S+)\tHEAD", head):
        run_git(folder, "symbolic-ref", "HEAD", branch[1])
    elif detached := re.match(r"(\w+)\tHEAD", head):
        run_git(folder, *_FETCH, "--", url, "HEAD")
        run_git(folder, "update-ref", "--no-deref", "HEAD", detached[1])
