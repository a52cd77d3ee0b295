import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from perfbisect_engine import kernels, memory

TINY = {
    "vocab_size": 531,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 700,
}


@pytest.fixture(autouse=True)
def _watched_memory(monkeypatch: pytest.MonkeyPatch) -> None:
    """AddressSanitizer guards the ends of what comes from malloc, and not of mapped pages."""
    if sanitizer := os.environ.get("ENGINE_SANITIZER"):
        assert f"sanitize-{sanitizer}" in kernels.__file__, "an editable install hides the sanitized build"
        monkeypatch.setattr(memory, "zeros", lambda shape, dtype, huge_pages=True: np.zeros(shape, dtype))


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
