"""Git LFS. Without it a checkout holds three-line pointers, on which a benchmark is as fast as it is meaningless."""

import os
from collections.abc import Collection

from perfbisect.errors import UserError
from perfbisect.lab.history.repository import Repository

_POINTER = "version https://git-lfs.github.com/spec/v1"


def has_large_files(repository: Repository, ends: Collection[str]) -> bool:
    """Whether checkouts get the files behind pointers. Refuses ends that would differ in a bare pointer."""
    if not (ends and repository.ask("grep", "-l", "-F", "filter=lfs", *ends, "--", "*.gitattributes")):
        return False
    config = repository.config()
    command = config.get("filter.lfs.process") or config.get("filter.lfs.smudge", "")
    if "--skip" in command or os.environ.get("GIT_LFS_SKIP_SMUDGE", "").lower() in ("1", "true", "on", "yes"):
        return False
    if command:
        return True
    trees = {end: repository.files(end) for end in ends}
    for found in filter(None, (repository.ask("grep", "-lzIF", _POINTER, *ends) or "").split("\0")):
        end, _, path = found.partition(":")
        differs = len({files.get(path) for files in trees.values()}) > 1
        if differs and repository.read(trees[end][path]).startswith(_POINTER.encode()):
            raise UserError(
                f"{path} differs between the revisions and is kept in Git LFS, which is not set up here. Install it and"
                " run `git lfs install`, or set GIT_LFS_SKIP_SMUDGE=1 if no build or benchmark reads such files."
            )
    return False
