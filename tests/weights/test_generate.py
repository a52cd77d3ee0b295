import hashlib

import numpy as np
from safetensors.numpy import load_file
from sentencepiece import SentencePieceProcessor

from perfbisect_engine.weights import layout
from perfbisect_engine.weights.checkpoint import CONFIG, SINGLE
from perfbisect_engine.weights.config import Config


def test_the_weights_are_the_same_everywhere(weights):
    """If this digest changes on purpose, raise _GENERATOR in the driver, which keys its caches by it."""
    tensors = load_file(weights() / SINGLE)
    assert (
        hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()[:12] == "b570b534bd1d"
    )


def test_the_parameter_count_is_that_of_the_file(weights):
    folder = weights(num_hidden_layers=5, model_type="qwen2")
    stored = sum(tensor.size for tensor in load_file(folder / SINGLE).values())
    assert stored == layout.parameters(Config.load(folder / CONFIG))


def test_activations_stay_near_one_through_eighty_layers(weights):
    stored = load_file(weights(num_hidden_layers=80, num_key_value_heads=4) / SINGLE)
    assert min(abs(tensor).min() for tensor in stored.values()) >= np.finfo(np.float16).smallest_normal

    def apply(name, x):
        y = x @ stored[f"model.layers.{layer}.{name}_proj.weight"].astype(np.float32).T
        assert 0.1 < y.std() < 10
        return y

    def norm(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True))

    x = stored[layout.EMBEDDING][:16].astype(np.float32)
    for layer in range(80):  # noqa: B007 (read by apply)
        q, k, v = (apply(f"self_attn.{name}", norm(x)).reshape(16, 4, 16).swapaxes(0, 1) for name in "qkv")
        attention = np.exp(q @ k.swapaxes(1, 2) / 4)
        attention /= attention.sum(-1, keepdims=True)
        assert attention.min() > np.finfo(np.float16).smallest_normal / 10
        x = x + apply("self_attn.o", (attention @ v).swapaxes(0, 1).reshape(16, 64))
        gate = apply("mlp.gate", norm(x))
        x = x + apply("mlp.down", gate / (1 + np.exp(-gate)) * apply("mlp.up", norm(x)))
    assert abs(x).max() < 100


def test_sentencepiece_reads_the_tokenizer(weights):
    tokenizer = SentencePieceProcessor(str(weights(vocab_size=1000) / "tokenizer.model"))
    assert tokenizer.vocab_size() == 1000
    assert len(tokenizer.encode("a a the hello")) == 4
    assert tokenizer.decode(tokenizer.encode("Zürich, 2024")) == "Zürich, 2024"


def test_a_vocabulary_too_small_for_the_bytes_is_enlarged(weights):
    folder = weights(vocab_size=32)
    assert (
        SentencePieceProcessor(str(folder / "tokenizer.model")).vocab_size() == Config.load(folder / CONFIG).vocab_size
    )
