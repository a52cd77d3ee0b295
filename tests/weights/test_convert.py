import json
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from perfbisect_engine.weights.checkpoint import SINGLE, Checkpoint
from perfbisect_engine.weights.convert import Conversion
from perfbisect_engine.weights.files import WeightsError

Type = gguf.GGMLQuantizationType


def convert(folder: Path, quant: str = "F16") -> gguf.GGUFReader:
    out = folder / f"{quant}.gguf"
    Conversion(Checkpoint(folder)).write(out, quant)
    return gguf.GGUFReader(out)


def values(file: gguf.GGUFReader) -> dict[str, np.ndarray]:
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in file.tensors}


def field(file: gguf.GGUFReader, key: str):
    return file.fields[key].contents()


def edit_json(file: Path, **changes) -> None:
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_rotating_pairs_after_conversion_equals_rotating_halves_before(weights):
    folder = weights(attention_bias=True)
    before, after = load_file(folder / SINGLE), values(convert(folder, "F32"))
    inputs = np.random.default_rng(0).normal(size=(5, 64))
    turns = np.exp(1j * np.outer(range(5), 100.0 ** -np.linspace(0, 1, 8)))[:, None]

    def scores(tensors, name, as_complex):
        projected = (inputs @ tensors[name(x) + ".weight"].T + tensors[name(x) + ".bias"] for x in "qk")
        q, k = (as_complex(each.reshape(5, -1, 16)) * turns for each in projected)
        return np.einsum("ihd,jhd->hij", q, k.repeat(2, axis=1).conj()).real

    np.testing.assert_allclose(
        scores(after, "blk.1.attn_{}".format, lambda x: x[..., ::2] + 1j * x[..., 1::2]),
        scores(before, "model.layers.1.self_attn.{}_proj".format, lambda x: x[..., :8] + 1j * x[..., 8:]),
    )


def test_qwen2_keeps_its_rows_in_order_and_has_biases(weights):
    folder = weights(model_type="qwen2")
    before, file = load_file(folder / SINGLE), convert(folder)
    assert field(file, "general.architecture") == "qwen2"
    for kind in ("weight", "bias"):
        assert (values(file)[f"blk.0.attn_k.{kind}"] == before[f"model.layers.0.self_attn.k_proj.{kind}"]).all()


def test_sharding_and_location_leave_no_trace(weights):
    whole, sharded = weights(), weights(shard_bytes=40_000)
    assert len(Checkpoint(sharded).shards) > 2
    assert convert(whole).data.tobytes() == convert(sharded).data.tobytes()


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32])
def test_tied_embeddings_of_any_float_type_become_an_explicit_output(weights, dtype):
    folder = weights()
    tensors = {name: each.astype(dtype) for name, each in load_file(folder / SINGLE).items() if "lm_head" not in name}
    save_file(tensors, folder / SINGLE)
    edit_json(folder / "config.json", tie_word_embeddings=True)
    assert (values(convert(folder))["output.weight"] == tensors["model.embed_tokens.weight"].astype(np.float16)).all()


@pytest.mark.parametrize(
    ("quant", "error"), [("Q4_0", 0.1), ("Q4_1", 0.1), ("Q5_0", 0.05), ("Q8_0", 0.01), ("BF16", 0.01)]
)
def test_quantised_values_stay_close(weights, quant, error):
    folder = weights()
    exact, file = values(convert(folder)), convert(folder, quant)
    assert {(len(t.shape), t.tensor_type) for t in file.tensors} == {(1, Type.F32), (2, Type[quant])}
    for name, rounded in values(file).items():
        assert np.linalg.norm(rounded - exact[name]) <= error * np.linalg.norm(exact[name])


@pytest.mark.parametrize("quant", ["F16", "BF16", "Q4_0", "Q5_1", "Q8_0"])
def test_small_pieces_give_the_bytes_of_the_gguf_library(weights, monkeypatch, quant):
    folder = weights()
    exact = values(convert(folder, "F32"))
    monkeypatch.setattr("perfbisect_engine.weights.writer._PIECE", 1000)
    for tensor in convert(folder, quant).tensors:
        assert tensor.data.tobytes() == gguf.quantize(exact[tensor.name], tensor.tensor_type).tobytes()


def test_rows_that_hold_no_whole_blocks_stay_f16(weights):
    kinds = {tensor.name: tensor.tensor_type for tensor in convert(weights(intermediate_size=80), "Q4_0").tensors}
    assert (kinds["blk.0.ffn_up.weight"], kinds["blk.0.ffn_down.weight"]) == (Type.Q4_0, Type.F16)


def test_a_head_size_of_its_own_is_recorded(weights):
    assert field(convert(weights(head_dim=32)), "llama.attention.key_length") == 32


def test_sentencepiece_vocabulary(weights):
    file = convert(weights())
    assert field(file, "tokenizer.ggml.model") == "llama"
    assert field(file, "tokenizer.ggml.tokens")[13] == "<0x0A>"
    assert field(file, "tokenizer.ggml.token_type")[:4] == [2, 3, 3, 6]
    assert (field(file, "tokenizer.ggml.bos_token_id"), field(file, "tokenizer.ggml.add_bos_token")) == (1, True)


@pytest.mark.parametrize("merge", ["a b", ["a", "b"]])
def test_bpe_vocabulary_is_padded_and_names_no_pre_tokenizer(weights, merge):
    folder = weights()
    tokenizer = {
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [merge]},
        "decoder": {"type": "ByteLevel"},
        "added_tokens": [{"id": 3, "content": "<end>", "special": True}],
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"eos_token": {"content": "<end>"}}')
    file = convert(folder)
    tokens = field(file, "tokenizer.ggml.tokens")
    assert tokens[:5] == ["a", "b", "ab", "<end>", "[PAD4]"]
    assert len(set(tokens)) == 512
    assert field(file, "tokenizer.ggml.merges") == ["a b"]
    assert (field(file, "tokenizer.ggml.eos_token_id"), field(file, "tokenizer.ggml.add_bos_token")) == (3, False)
    assert "tokenizer.ggml.pre" not in file.fields


def test_sentencepiece_vocabulary_from_tokenizer_json_alone(weights):
    folder = weights()
    (folder / "tokenizer.model").unlink()
    model = {"type": "BPE", "byte_fallback": True, "unk_token": "<unk>", "vocab": {"<unk>": 0, "<0x0A>": 1, "a": 2}}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model}))
    assert field(convert(folder), "tokenizer.ggml.token_type")[:4] == [2, 6, 1, 5]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "tokenizer.model").unlink(), "no SentencePiece or BPE tokenizer"),
        (lambda folder: (folder / "tokenizer.model").write_text("junk"), "tokenizer .* is damaged"),
        (lambda folder: edit_json(folder / "config.json", num_hidden_layers=3), r"layers\.2\..* is missing"),
        (lambda folder: edit_json(folder / "config.json", vocab_size=9), r"is F16 \[512, 64\], where"),
    ],
)
def test_a_model_that_cannot_be_converted_is_refused_before_writing(weights, damage, message):
    damage(folder := weights())
    with pytest.raises(WeightsError, match=message):
        Conversion(Checkpoint(folder))


@pytest.mark.parametrize("quant", ["Q4_0", "Q5_1", "Q8_0"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_numbers_are_not_quantised(weights, quant, value):
    tensors = load_file((folder := weights()) / SINGLE)
    tensors["lm_head.weight"][3, 5] = value
    save_file(tensors, folder / SINGLE)
    with pytest.raises(WeightsError, match=r"output\.weight holds values that are not numbers"):
        convert(folder, quant)


def test_k_quants_need_a_quantiser(weights):
    with pytest.raises(WeightsError, match="Q4_K_M needs a quantize program"):
        convert(weights(), "Q4_K_M")
