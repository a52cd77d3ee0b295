"""A folder of original weights, as Hugging Face lays it out."""

import os
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from perfbisect_engine.weights.files import WeightsError, read, read_json

CONFIG = "config.json"
INDEX = "model.safetensors.index.json"
SINGLE = "model.safetensors"
TOKENIZERS = ("tokenizer.model", "tokenizer.json")
CHAT_TEMPLATE = "chat_template.jinja"
COMPANIONS = (
    CONFIG,
    *TOKENIZERS,
    "added_tokens.json",
    CHAT_TEMPLATE,
    "generation_config.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer_config.json",
    "vocab.json",
)
"""The small files that converters read."""


def shard_name(number: int, count: int) -> str:
    return f"model-{number:05}-of-{count:05}.safetensors"


@dataclass(frozen=True)
class Stored:
    shard: Path
    shape: tuple[int, ...]
    dtype: str


class Checkpoint:
    """Opening it reads the headers alone, and finds missing and truncated shards."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.shards = _shards(folder)
        self.tensors = {name: stored for shard in self.shards for name, stored in _header(shard).items()}
        if not (folder / CONFIG).is_file():
            raise WeightsError(f"{folder} has weights but no {CONFIG}. Download that file of the model too.")
        read_json(folder / CONFIG)
        self.companions = [folder / name for name in COMPANIONS if (folder / name).is_file()]
        for file in self.companions:
            read(file, 0)

    @property
    def has_tokenizer(self) -> bool:
        return any(file.name in TOKENIZERS for file in self.companions)


def _shards(folder: Path) -> list[Path]:
    if (folder / SINGLE).exists():
        return [folder / SINGLE]
    if (folder / INDEX).exists():
        places = read_json(folder / INDEX).get("weight_map")
        if not places or not isinstance(places, dict):
            raise WeightsError(f"{folder / INDEX} lists no weights. Download it again.")
        shards = sorted({folder / str(name) for name in places.values()})
    elif first := next(folder.glob("model-?????-of-" + "[0-9]" * 5 + ".safetensors"), None):
        count = int(first.stem[-5:])
        shards = [folder / shard_name(number + 1, count) for number in range(count)]
    else:
        shards = sorted(folder.glob("[!.]*.safetensors"))
    if not shards:
        ready = min(folder.glob("*.gguf"), default=None)
        hint = f"To use {ready.name}, name that file." if ready else "Name a folder with them, or a GGUF file."
        raise WeightsError(f"{folder} has no weights in safetensors files. {hint}")
    if missing := [shard.name for shard in shards if not os.path.exists(shard)]:  # noqa: PTH110 (any bad name)
        raise WeightsError(f"{folder} lacks {missing[0]}. Download the rest of the model.")
    return shards


def _header(shard: Path) -> dict[str, Stored]:
    read(shard, 0)
    try:
        with safe_open(shard, "numpy") as file:
            slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 (not a mapping)
            return {name: Stored(shard, tuple(s.get_shape()), s.get_dtype()) for name, s in slices.items()}
    except (SafetensorError, OSError) as error:
        raise WeightsError(f"{shard} is truncated or damaged ({error}). Download it again.") from None
