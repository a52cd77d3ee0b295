"""Private copies of a revision's files."""

import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from perfbisect.errors import RevisionFailed, UserError
from perfbisect.lab.cache import Shelf, key_of
from perfbisect.lab.history.large_files import has_large_files
from perfbisect.lab.history.mirrors import as_origin
from perfbisect.lab.history.patches import read_patch
from perfbisect.lab.history.repository import Repository
from perfbisect.lab.history.running import GitFailed, borrow_objects, configured, run_git
from perfbisect.lab.history.submodules import Submodules
from perfbisect.lab.history.writing import Draft, write_history

# The user's settings must neither hide files from the copy nor make git write into the user's repository.
_PLAIN = ("core.sparseCheckout=false", "index.sparse=false", "core.splitIndex=false", "core.bare=false")


class Checkouts:
    """Writes revisions into folders, with the user's patch applied."""

    def __init__(
        self, repository: Repository, mirrors: Shelf, patch: Path | None, ends: Collection[str], full: bool
    ) -> None:
        """`full` says that every copy will be a full one."""
        self.repository = repository
        self._patch = read_patch(patch) if patch else None
        self.patch_digest = self._patch and key_of(self._patch)
        if self._patch is not None:
            try:
                repository.git("apply", "--numstat", feed=self._patch)
            except GitFailed as failure:
                raise UserError(f"--patch needs a file as `git diff` writes it: {failure.errors}") from None
        repository.prefetch(ends, ["."])
        self._submodules = Submodules(repository, mirrors, ends, full)
        extras = [*sorted(self._submodules.included), *["Git LFS"] * has_large_files(repository, ends)]
        self.key = key_of(self.patch_digest, extras) if extras else self.patch_digest
        """All but the revision that decides what a copy holds."""

    @property
    def warnings(self) -> Iterator[str]:
        for path in self._submodules.missed:
            yield (
                f"The submodule {path} changes between these revisions, but it cannot be fetched, so all are built"
                " without it. If the program uses it, run `git submodule update --init` and start again."
            )

    def write(self, sha: str, folder: Path, full: bool = False) -> None:
        """Fill `folder` with the files of the revision and of its `Submodules`.

        Asked for its version, git answers there the same for every revision, so equal code gives equal programs.
        A `full` copy is a true clone at `sha` instead, and has the other submodules too where they can be fetched.
        """
        _write(self.repository, sha, folder, full)
        for part in self._submodules.of(sha, full):
            _write(part.repository, part.commit, folder / part.path, full)
        if not full:
            write_history(folder, [Draft("", "v0.0.0", {})])
        if self._patch:
            try:
                run_git(folder, "apply", "--ignore-whitespace", feed=self._patch)
            except GitFailed as failure:
                try:  # a backported fix is already part of the later revisions
                    run_git(folder, "apply", "--ignore-whitespace", "--reverse", "--check", feed=self._patch)
                except GitFailed:
                    raise RevisionFailed(f"the patch does not apply ({failure.last_line})") from None

    def parts(self, sha: str) -> Iterator[tuple[Repository, str]]:
        """The revision, and the commits of its submodules."""
        yield self.repository, sha
        yield from ((part.repository, part.commit) for part in self._submodules.of(sha))


def _write(repository: Repository, sha: str, folder: Path, full: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if full:
        _borrow_history(repository, sha, folder)
    origin, env = as_origin(repository.url) if repository.url else ([], {})
    read_tree = [*configured([*_PLAIN, *origin]), "read-tree"]
    with tempfile.TemporaryDirectory() as scratch:
        index = (folder / ".git" if full else Path(scratch)) / "index"
        env |= {"GIT_DIR": str(repository.git_dir), "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": str(index)}
        env["GIT_OBJECT_DIRECTORY"] = str(repository.objects)
        try:
            run_git(folder, *read_tree, "--reset", "-u", "--no-recurse-submodules", sha, env=env)
        except GitFailed as failure:
            # A clone may lack large files. Git writes the rest, and the build shows whether these were needed.
            if not all("unable to read sha1 file" in e or "invalid object" in e for e in failure.errors.split("\n")):
                raise RevisionFailed(f"git cannot check it out ({failure.last_line})") from None
            run_git(folder, *read_tree, sha, env=env)


def _borrow_history(repository: Repository, sha: str, folder: Path) -> None:
    """What `git clone --shared` makes, which that command refuses to do for shallow and partial clones."""
    object_format = repository.git("rev-parse", "--show-object-format")
    run_git(folder, "init", "--quiet", "--template=", f"--object-format={object_format}")
    own = folder / ".git"
    borrow_objects(own / "objects", repository.objects)
    if (shallow := repository.common_dir / "shallow").exists():
        shutil.copy(shallow, own)
    tags = repository.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (own / "packed-refs").write_text(tags and f"{tags}\n", "utf-8", "surrogateescape", newline="\n")
    (own / "HEAD").write_text(f"{sha}\n", newline="\n")
