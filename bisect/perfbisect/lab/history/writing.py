"""New repositories with a made-up history."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from perfbisect.lab.history.running import run_git

_EPOCH, _INTERVAL = 1_705_000_000, 6 * 3600  # fixed, so that the same drafts always get the same shas


@dataclass(frozen=True)
class Draft:
    subject: str
    tag: str
    files: Mapping[str, str]
    """The new text of each file that it changes."""


def write_history(folder: Path, drafts: Iterable[Draft]) -> None:
    """Make `folder` a repository with these commits on its branch, the last of them checked out."""

    def data(text: str) -> str:
        return f"data {len(text.encode())}\n{text}\n"

    stream = []
    for index, draft in enumerate(drafts):
        stream.append(f"commit refs/heads/main\ncommitter perfbisect <> {_EPOCH + index * _INTERVAL} +0000\n")
        stream.append(data(draft.subject))
        stream += (f"M 644 inline {path}\n{data(text)}" for path, text in draft.files.items())
        stream.append(f"reset refs/tags/{draft.tag}\nfrom refs/heads/main\n")
    folder.mkdir(exist_ok=True)
    run_git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    run_git(folder, "fast-import", "--quiet", feed="".join(stream))
    run_git(folder, "read-tree", "-m", "-u", "HEAD")
