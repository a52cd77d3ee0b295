"""Model files on disk, stored once for each content."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from perfbisect.errors import UserError
from perfbisect.lab.cache import Entry, digest_of
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.disk import relying_on
from perfbisect.lab.pruning import make_room
from perfbisect.platforms import CONVENTIONS
from perfbisect_engine.weights.container import is_gguf
from perfbisect_engine.weights.files import WeightsError
from perfbisect_engine.weights.reader import Header

_DRAFT = "draft"  # marks an entry that only feeds quantisers; its date is that of the last use
_DRAFTS_KEPT = 2  # whatever their size: one for each side of a change of converter
_READ_BYTES = 1 << 20  # any size would do, as long as it is always the same
DRAFT_BYTES = 4 << 30  # more drafts are kept while they fit in this, so small models are never converted twice


@dataclass(frozen=True)
class ModelFile:
    path: Path
    digest: str

    def tensor_types(self) -> dict[str, str]:
        """By the tensor's name. Empty for a file that is not GGUF."""
        from gguf import GGMLQuantizationType

        names = {kind.value: kind.name for kind in GGMLQuantizationType}
        try:
            tensors = Header(self.path).tensors
        except WeightsError:
            return {}
        return {name: names.get(tensor.kind, f"type {tensor.kind}") for name, tensor in tensors.items()}


def check_space(home: Home, needed: int) -> None:
    if (free := make_room(home, needed)) < needed:
        raise UserError(
            f"The model needs {needed / 1e9:.1f} GB more in {home.cache}, which has {free / 1e9:.1f} GB free. "
            "Run `perfbisect clean`, set PERFBISECT_HOME to a larger disk, or choose a smaller model."
        )


class Files:
    """A recipe is a key for how a file is made. Recipes that give equal bytes lead to one path.

    Two copies would lie differently in the page cache, and that alone can show as a change of speed.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._contents = home.shelf("models")
        self._recipes = home.shelf("model-recipes")
        self._workshop = home.shelf("model-work").root / "work"
        self.lock = FileLock(self._workshop.with_suffix(".lock"))
        """Held while a file is made, and by whoever reads a draft, which could otherwise be evicted."""

    def digest(self, recipe: str) -> str | None:
        """What `recipe` gave, even if that file is gone."""
        return (self._recipes.find(recipe) or {}).get("digest")

    def find(self, recipe: str) -> ModelFile | None:
        digest = self.digest(recipe)
        facts = self._contents.find(digest) if digest else None
        return ModelFile(self._contents.root / digest / facts["name"], digest) if digest and facts else None

    def remember(self, recipe: str, digest: str) -> None:
        if self.digest(recipe) != digest:
            Entry(self._recipes.root / recipe).remove()
            self._recipes.obtain(recipe, lambda _: {"digest": digest})

    def obtain(self, recipe: str, make: Callable[[Path], None], space: int, draft: bool = False) -> ModelFile:
        """The file of `recipe`. If it is missing, `make` writes about `space` bytes to the path that it is given.

        That path is always the same, in an empty folder, because converters write their paths into the file.
        """
        with self.lock:
            if not (file := self.find(recipe)):
                if draft:
                    self._evict_drafts(space)
                check_space(self._home, space)
                with self._empty_workshop():
                    make(self._workshop / "model.gguf")
                    file = self._store(recipe, self._workshop / "model.gguf", draft)
            marker = file.path.with_name(_DRAFT)
            if not draft:
                marker.unlink(missing_ok=True)
            elif marker.exists():
                marker.touch()
            return file

    @contextmanager
    def _empty_workshop(self) -> Iterator[None]:
        CONVENTIONS.remove_tree(self._workshop, ignore_errors=True)
        self._workshop.mkdir(parents=True)
        try:
            with relying_on(self._workshop, Path(self.lock.lock_file)):
                yield
        finally:
            CONVENTIONS.remove_tree(self._workshop, ignore_errors=True)

    def _store(self, recipe: str, made: Path, draft: bool) -> ModelFile:
        digest = digest_of([made])
        self.remember(recipe, digest)
        if equal := self.find(recipe):
            return equal

        name = "model.gguf" if is_gguf(made) else "model.bin"

        def move_in(folder: Path) -> dict[str, object]:
            _settle(made.replace(folder / name), reload=not draft)
            return {"name": name}

        folder, _ = self._contents.obtain(digest, move_in, {name: digest})
        if draft:
            (folder / _DRAFT).touch()
        return ModelFile(folder / name, digest)

    def _evict_drafts(self, coming: int) -> None:
        markers = sorted(self._contents.root.glob(f"*/{_DRAFT}"), key=lambda marker: -marker.stat().st_mtime_ns)
        total = coming
        for kept, marker in enumerate(markers, 1):
            total += sum(file.stat().st_size for file in marker.parent.iterdir())
            if kept >= _DRAFTS_KEPT and total > DRAFT_BYTES:
                Entry(marker.parent).remove()


def _settle(file: Path, reload: bool) -> None:
    """Write `file` to the disk now, not during a benchmark.

    The size of the pages that cache a file depends on how it was written, so `reload` reads it back in one way.
    """
    CONVENTIONS.flush(file)
    if reload and CONVENTIONS.forget_pages(file):
        with file.open("rb") as stream:
            while stream.read(_READ_BYTES):
                pass
