"""A generated project with a converter and a quantiser, each of which records its runs."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from perfbisect.errors import RevisionFailed
from perfbisect.lab.history import Checkouts, Repository
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.process import Shell
from perfbisect.lab.models import Models, Revision
from perfbisect.settings import Settings

CONVERTER = """
import argparse, sys
from pathlib import Path
sys.path.insert(1, str(Path(__file__).parent / "format-py"))
from container import MAGIC

parser = argparse.ArgumentParser()
parser.add_argument("model", type=Path)
parser.add_argument("--outfile", type=Path, required=True)
parser.add_argument("--outtype", choices=["f16", "f32", "q8_0"])
args = parser.parse_args()
print("CONVERTED")
(args.model / "scribble").touch()
(weights,) = args.model.glob("model-00001-of-*.safetensors")
about = f" {args.outtype} {args.model.resolve()} {args.outfile.resolve()} "
args.outfile.write_bytes(MAGIC + about.encode() + weights.read_bytes()[-64:])
"""
QUANTIZER = """
import sys
source, out, kind = sys.argv[1:]
print("QUANTISED")
open(out, "wb").write(open(source, "rb").read() + kind.encode())
"""
SHAPE = {
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}


class Project:
    def __init__(self, root: Path) -> None:
        self.root, self.tree, self.log = root, root / "project", root / "log"
        self.home = Home(root / "home", root / "home/cache")
        self.shape = root / "shape.json"
        self.shape.write_text(json.dumps(SHAPE))
        self.tree.mkdir()
        self._git("init", "--quiet")

    def _git(self, *arguments: str) -> str:
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgSign=false"]
        return subprocess.check_output(["git", *author, *arguments], cwd=self.tree, text=True).strip()

    def converter(self, magic: str = "OLD1", before: str = "") -> dict[str, str | None]:
        return {
            "convert.py": before + CONVERTER,
            "format-py/container/__init__.py": "from .magic import MAGIC",
            "format-py/container/magic.py": f"MAGIC = b'{magic}'",
        }

    def commit(
        self, files: dict[str, str | None], loads: str = "OLD1 GGUF", quantizer: str | None = QUANTIZER, build: str = ""
    ) -> Revision:
        """A revision whose benchmark `loads` files with these magic numbers. None deletes a file."""
        for name, text in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).unlink() if text is None else (self.tree / name).write_text(text)
        self._git("add", "--all")
        self._git("commit", "--quiet", "--allow-empty", "--message=Change")

        def try_model(file: Path) -> None:
            if file.read_bytes()[:4].decode() not in loads.split():
                raise RevisionFailed("the benchmark exited with status 1", self.log)

        command = (sys.executable, "-S", "-c", quantizer) if quantizer else None
        return Revision(
            self._git("rev-parse", "HEAD"), command, quantizer and quantizer + build, try_model, Shell(self.log)
        )

    def models(self, **given: object) -> Models:
        settings = Settings.model_validate(given if "model" in given else {"shape": self.shape} | given)
        checkouts = Checkouts(Repository(self.tree), self.home.shelf("repositories"), settings.patch, (), False)
        return Models(settings, checkouts, self.home, lambda step: None)

    def count(self, line: str) -> int:
        return self.log.read_text().splitlines().count(line) if self.log.exists() else 0


@pytest.fixture
def project(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Project:
    """It has no network, and no packages but those in its folder `wheels`."""
    (tmp_path / "wheels").mkdir()
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "wheels"))
    return Project(tmp_path)


@pytest.fixture
def folder(project: Project) -> Callable[[str], Path]:
    """Writes the user's own weights."""
    from perfbisect_engine.weights.config import Config
    from perfbisect_engine.weights.generate import generate

    def make(name: str) -> Path:
        (path := project.root / name).mkdir(parents=True)
        generate(Config.load(project.shape), path)
        return path

    return make
