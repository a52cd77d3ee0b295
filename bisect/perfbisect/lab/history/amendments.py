"""Commits that exist only for perfbisect: the working tree as it is, a patch applied, a commit reverted.

They are written beside the cache, never into the user's repository. The same content always gets the same sha.
"""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from perfbisect.errors import UserError
from perfbisect.lab.history.patches import read_patch
from perfbisect.lab.history.repository import Commit, Repository
from perfbisect.lab.history.running import GitFailed, git_version

_AUTHORSHIP = {
    f"GIT_{role}_{name}": value
    for role in ("AUTHOR", "COMMITTER")
    for name, value in (("NAME", "perfbisect"), ("EMAIL", ""), ("DATE", "1705000000 +0000"))
}
_MARKS_A_BUILD_FOLDER = {"CMakeCache.txt", "build.ninja", "pyvenv.cfg", "CACHEDIR.TAG"}
_LARGEST_NEW_FILE = 4 << 20  # bytes; anything larger is no source file
_WHOLE_INDEX = ("-c", "core.splitIndex=false")  # a split one would be written in part into the user's repository
_MERGE_TREE_SINCE = 2, 38


class Conflict(UserError):
    def __init__(self, commit: Commit, base: Commit, files: list[str]) -> None:
        self.files = files
        super().__init__(
            f"Reverting {commit.name} on {base.name} conflicts in {', '.join(files)}. Resolve that by hand,"
            " and give the result to `perfbisect compare` as a patch or as the working tree."
        )


class Amendments:
    """`repository` is one that `Repository.writable` gave."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository

    def working_tree(self, head: Commit, output: str | None = None) -> Commit:
        """With the new text files that git does not ignore, unless they lie in a build folder.

        `output` and the files that this process prints to are left out, or no job could be resumed.
        """
        repository = self._repository
        if repository.work_tree is None:
            raise UserError(f"{repository.name} has no working tree. Name a revision instead.")
        status = ("status", "--porcelain=v2", "--untracked-files=no", "--ignore-submodules=untracked", "-z")
        for entry in repository.git(*status).split("\0"):
            if entry.startswith("1 ") and (fields := entry.split(" ", 8))[2][::2] == "SM":
                raise UserError(f"The submodule {fields[8]} has uncommitted changes. Commit them there first.")
        with self._index() as env:
            with contextlib.suppress(FileNotFoundError):  # it holds what is staged, and what a sparse clone leaves out
                shutil.copy2(repository.git_dir / "index", env["GIT_INDEX_FILE"])
            repository.git(*_WHOLE_INDEX, "add", "--update", env=env)
            new = "".join(f"{path}\0" for path in self._new_sources(repository.work_tree, output))
            repository.git(*_WHOLE_INDEX, "update-index", "--add", "-z", "--stdin", feed=new, env=env)
            return self._on_top(head, self._tree(env), "The working tree")

    def patched(self, base: Commit, file: Path) -> Commit:
        patch = read_patch(file)
        with self._index() as env:
            self._repository.git(*_WHOLE_INDEX, "read-tree", base.sha, env=env)
            try:
                self._repository.git(*_WHOLE_INDEX, "apply", "--cached", "--ignore-whitespace", feed=patch, env=env)
            except GitFailed as failure:
                raise UserError(
                    f"{file} does not apply to {base.name}. Make it with `git diff` there.\n{failure.errors}"
                ) from None
            return self._on_top(base, self._tree(env), f"Apply {file.name}")

    def reverted(self, base: Commit, commit: Commit) -> Commit:
        """A merge is reverted to its first parent. Raises `Conflict`."""
        repository = self._repository
        if not commit.parents:
            raise UserError(f"{commit.name} has no parent, so it cannot be reverted.{repository.shallow_hint}")
        if not repository.is_ancestor(commit.sha, base.sha):
            raise UserError(f"{commit.name} cannot be reverted on {base.name}: it is not a change that led there.")
        if git_version() < _MERGE_TREE_SINCE:
            raise UserError("Reverting needs git 2.38 or later. Upgrade git, or revert by hand and compare that.")
        # With the commit as the only ancestor that two others share, merging them is reverting it.
        ours, theirs = (self._commit(f"{sha}^{{tree}}", commit.sha, "side") for sha in (base.sha, commit.parents[0]))
        try:
            tree = repository.git("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", ours, theirs)
        except GitFailed as failure:
            if not failure.output:
                raise
            raise Conflict(commit, base, list(filter(None, failure.output.split("\0")[1:]))) from None
        return self._on_top(base, tree.partition("\0")[0], f"Revert {commit.sha[:9]}")

    def _new_sources(self, top: Path, output: str | None) -> Iterator[str]:
        ours = []
        places: list[int | str] = [1, 2, output or ""]
        for place in places:
            with contextlib.suppress(OSError):
                ours.append(os.stat(place))  # noqa: PTH116 (two of them are descriptors)
        listed = self._repository.git("ls-files", "--others", "--exclude-standard", "-z").split("\0")[:-1]
        built = {Path(name).parent for name in listed if Path(name).name in _MARKS_A_BUILD_FOLDER} - {Path()}
        for name in listed:
            file = top / name
            if built.isdisjoint(Path(name).parents) and file.is_file() and file.stat().st_size <= _LARGEST_NEW_FILE:
                with file.open("rb") as stream:
                    is_text = b"\0" not in stream.read(8000)  # git's own test
                if is_text and not any(os.path.samestat(file.stat(), each) for each in ours):
                    yield name

    @staticmethod
    @contextlib.contextmanager
    def _index() -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory() as scratch:
            yield {"GIT_INDEX_FILE": os.fspath(Path(scratch, "index"))}

    def _tree(self, env: dict[str, str]) -> str:
        return self._repository.git(*_WHOLE_INDEX, "write-tree", "--missing-ok", env=env)

    def _on_top(self, base: Commit, tree: str, subject: str) -> Commit:
        if tree == self._repository.git("rev-parse", f"{base.sha}^{{tree}}"):
            return base
        return self._repository.commit(self._commit(tree, base.sha, subject))

    def _commit(self, tree: str, parent: str, subject: str) -> str:
        return self._repository.git("commit-tree", "--no-gpg-sign", "-p", parent, tree, feed=subject, env=_AUTHORSHIP)
