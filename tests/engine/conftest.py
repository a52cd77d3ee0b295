import json
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pytest

from perfbisect_engine import kernels

TINY = {
    "vocab_size": 531,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 700,
}


@pytest.fixture(scope="session", params=kernels.available())
def isa(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="session")
def tiny(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """A generated model with the given values in its config, as a GGUF file beside its original weights."""
    from perfbisect_engine.weights.checkpoint import CONFIG, Checkpoint
    from perfbisect_engine.weights.config import Config
    from perfbisect_engine.weights.convert import Conversion
    from perfbisect_engine.weights.generate import generate

    @cache
    def make(quant: str, changes: str) -> Path:
        folder, values = tmp_path_factory.mktemp("model"), TINY | json.loads(changes)
        generate(Config.model_validate(values), folder)
        (folder / CONFIG).write_text(json.dumps(json.loads((folder / CONFIG).read_text()) | values))
        Conversion(Checkpoint(folder), conservative=False).write(folder / "tiny.gguf", quant)
        return folder / "tiny.gguf"

    return lambda quant="F32", **changes: make(quant, json.dumps(changes))
