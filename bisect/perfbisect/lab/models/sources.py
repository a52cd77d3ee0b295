"""What --model and --shape name: a ready file, or original weights."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path

from perfbisect.errors import UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.machine import cache_bytes
from perfbisect.lab.models.files import ModelFile, check_space
from perfbisect.lab.models.shape import default_shape
from perfbisect.lab.outside import kept_digest
from perfbisect.settings import Settings
from perfbisect_engine.weights import container, layout
from perfbisect_engine.weights.checkpoint import CONFIG, Checkpoint
from perfbisect_engine.weights.config import Config

_HUB_ID = re.compile(r"(?:https?://(?:huggingface\.co|hf\.co)/)?(\w[\w.-]*/\w[\w.-]*)(?:/tree/main)?/?")
_FILE_ENDINGS = (".gguf", ".bin", ".safetensors", ".json")
_GENERATOR = 1  # raise it when `generate` writes other bytes for the same shape

Say = Callable[[str], None]


@dataclass(frozen=True)
class Ready:
    name: str
    file: ModelFile


@dataclass(frozen=True)
class Weights:
    name: str
    digest: str
    f16_bytes: int
    open: Callable[[], Checkpoint]
    """Generated weights are written if they are missing."""


def open_source(settings: Settings, home: Home, say: Say) -> Ready | Weights:
    if not settings.model:
        return _generated(settings.shape, home, say)
    path = Path(settings.model).absolute()
    if path.is_dir():
        return _original(_folder_name(path), Checkpoint(path), home, say)
    if path.suffix in (".safetensors", ".json") and path.exists():
        raise UserError(
            f"{settings.model} is only one file of a model. Give --model its folder, or --shape its {CONFIG}."
        )
    if path.is_file():
        parts = container.checked_parts(path)
        return Ready(parts[0].name, ModelFile(parts[0], kept_digest(parts, home, say)))
    if (named := _HUB_ID.fullmatch(settings.model)) and not named[1].endswith(_FILE_ENDINGS):
        return _original(named[1].partition("/")[2], _from_hub(named[1], settings, say), home, say)
    raise UserError(
        f"There is no file or folder {settings.model}. Give --model a GGUF file, a folder of safetensors weights, "
        "or a Hugging Face id such as HuggingFaceTB/SmolLM2-135M-Instruct."
    )


def _from_hub(model_id: str, settings: Settings, say: Say) -> Checkpoint:
    from perfbisect_engine.weights import hub

    if checkpoint := hub.cached(model_id):
        return checkpoint
    say(f"Downloading {model_id}")
    try:
        return hub.download(model_id, Config.load if settings.converter == "builtin" else lambda _: None)
    except hub.NoAccess as error:
        raise UserError(f"{error} To measure a model's shape without its weights, use --shape {CONFIG}.") from None


def _original(name: str, checkpoint: Checkpoint, home: Home, say: Say) -> Weights:
    files = [*checkpoint.shards, *checkpoint.companions]
    digest = key_of(kept_digest(files, home, say), [file.name for file in checkpoint.companions])
    return Weights(name, digest, 2 * sum(prod(t.shape) for t in checkpoint.tensors.values()), lambda: checkpoint)


def _generated(file: Path | None, home: Home, say: Say) -> Weights:
    shape = Config.load(file / CONFIG if file.is_dir() else file) if file else default_shape(cache_bytes())
    count = layout.parameters(shape)
    digest = key_of(shape.model_dump(), _GENERATOR)
    shelf = home.shelf("model-weights")
    if shelf.find(digest) is None:
        check_space(home, 2 * 2 * count)  # the weights, and their first conversion

    def make(folder: Path) -> dict[str, object]:
        from perfbisect_engine.weights.generate import generate

        say("Generating weights")
        generate(shape, folder)
        return {}

    size = f"{count / 1e9:.1f}B" if count >= 1e9 else f"{count / 1e6:.3g}M"
    name = f"generated {shape.model_type} weights ({size}, {shape.num_hidden_layers} layers of {shape.hidden_size})"
    return Weights(name, digest, 2 * count, lambda: Checkpoint(shelf.obtain(digest, make)[0]))


def _folder_name(folder: Path) -> str:
    folder = folder.resolve()
    if folder.parent.name == "snapshots":  # Hugging Face's cache: models--OWNER--NAME/snapshots/COMMIT
        return folder.parent.parent.name.rpartition("--")[2]
    return folder.name
