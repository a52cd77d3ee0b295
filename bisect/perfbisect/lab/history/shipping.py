"""Commits for a machine that has neither the repository nor its remote. Each travels without its history."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock

from perfbisect.lab.cache import Shelf
from perfbisect.lab.history.repository import Repository
from perfbisect.lab.history.running import quoted, run_git


def objects_of(repository: Repository, sha: str) -> list[str]:
    """The commit, its trees and its files."""
    entries = (
        line.split() for line in repository.git("ls-tree", "-r", "-t", "-z", "--full-tree", sha).split("\0")[:-1]
    )
    return [
        sha,
        repository.git("rev-parse", f"{sha}^{{tree}}"),
        *{entry[2] for entry in entries if entry[1] != "commit"},
    ]


def lacking(repository: Repository, objects: Iterable[str]) -> list[str]:
    """A partial clone fetches what it can, first."""
    answer = repository.git("cat-file", "--batch-check", feed="".join(f"{name}\n" for name in objects))
    return [line.split()[0] for line in answer.splitlines() if line.endswith(" missing")]


def pack(repository: Repository, objects: Sequence[str], folder: Path) -> list[Path]:
    """Write the files of a pack into an empty `folder`. There are none if the repository has none of the objects."""
    if present := set(objects).difference(lacking(repository, objects)):
        (folder / "pack").mkdir()
        # Git drafts a pack among its own objects, so for this one command those are in `folder`.
        env = {"GIT_OBJECT_DIRECTORY": str(folder), "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(repository.objects)}
        repository.git("pack-objects", "--quiet", folder / "pack/pack", feed="\n".join(present) + "\n", env=env)
    return sorted(folder.glob("pack/*"))


def depot(shelf: Shelf, key: str, object_format: str) -> Repository:
    """The repository in which a worker keeps what it has been sent."""

    def create(folder: Path) -> dict[str, str]:
        run_git(folder, "init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", "git")
        return {}

    return Repository(shelf.obtain(key, create)[0] / "git")


def receive(repository: Repository, files: Iterable[Path], sha: str, tags: Iterable[str]) -> None:
    with FileLock(repository.git_dir / "receiving.lock"):
        shallow = repository.git_dir / "shallow"
        if not shallow.exists() or sha not in shallow.read_text():
            with shallow.open("ab") as listing:
                listing.write(f"{sha}\n".encode())
        for file in sorted(files, key=lambda file: file.suffix == ".idx"):  # a pack counts once its index is there
            shutil.move(file, repository.objects / "pack" / file.name)
        for tag in tags:
            repository.ask("update-ref", f"refs/tags/{tag}", sha)
