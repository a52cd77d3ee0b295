import json
from collections.abc import Callable
from pathlib import Path

import pytest

from perfbisect_engine.weights.config import Config
from perfbisect_engine.weights.generate import generate

TINY = {
    "vocab_size": 512,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}


@pytest.fixture
def weights(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """Generates a tiny model, with the given values in its config."""

    def make(shard_bytes: int = 1 << 30, **values: object) -> Path:
        folder = tmp_path_factory.mktemp("weights")
        generate(Config.model_validate(TINY | values), folder, shard_bytes)
        return folder

    return make


@pytest.fixture
def config_text() -> Callable[..., str]:
    return lambda **values: json.dumps(TINY | values, indent=2)
