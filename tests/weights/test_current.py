"""What a conversion for current llama.cpp adds to the conservative one."""

import json
from pathlib import Path

import gguf
import numpy as np
import pytest

from perfbisect_engine.weights.checkpoint import Checkpoint
from perfbisect_engine.weights.convert import Conversion
from perfbisect_engine.weights.files import WeightsError

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
DIGITS = {"type": "Digits", "individual_digits": True}


def convert(folder: Path, quant: str = "F16", **config) -> gguf.GGUFReader:
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | config))
    Conversion(Checkpoint(folder), conservative=False).write(folder / "out.gguf", quant)
    return gguf.GGUFReader(folder / "out.gguf")


def with_bpe(folder: Path, pre_tokenizer: dict) -> Path:
    model = {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": ["a a"]}
    tokenizer = {"model": model, "decoder": BYTE_LEVEL, "pre_tokenizer": pre_tokenizer}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def test_tied_embeddings_are_stored_once_with_eight_bits(weights):
    kinds = {each.name: each.tensor_type.name for each in convert(weights(), "Q4_0", tie_word_embeddings=True).tensors}
    assert "output.weight" not in kinds
    assert (kinds["token_embd.weight"], kinds["blk.0.attn_q.weight"]) == ("Q8_0", "Q4_0")


@pytest.mark.parametrize(
    ("stages", "name"), [(BYTE_LEVEL, "gpt-2"), ({"pretokenizers": [DIGITS, BYTE_LEVEL]}, "smollm")]
)
def test_the_pre_tokenizer_is_named(weights, stages, name):
    assert convert(with_bpe(weights(), stages)).fields["tokenizer.ggml.pre"].contents() == name


def test_an_unknown_pre_tokenizer_is_refused(weights):
    with pytest.raises(WeightsError, match="splits text in a way"):
        convert(with_bpe(weights(), {"type": "Split", "pattern": {"Regex": "x"}}))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("chat_template.jinja", "T"),
        ("tokenizer_config.json", '{"chat_template": "T"}'),
        ("tokenizer_config.json", '{"chat_template": [{"name": "default", "template": "T"}]}'),
    ],
)
def test_the_chat_template_is_kept(weights, name, text):
    ((folder := weights()) / name).write_text(text)
    assert convert(folder).fields["tokenizer.chat_template"].contents() == "T"


def test_llama3_stretches_only_the_slow_pairs(weights):
    scaling = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 128}
    factors = convert(weights(), rope_scaling={"rope_type": "llama3", **scaling}).tensors[-1]
    assert factors.name == "rope_freqs.weight"
    share = (128 * 0.1 / (2 * np.pi) - 1) / 3  # the third pair turns twice, between the two limits
    assert list(factors.data) == pytest.approx([1, 1, 1 / (share + (1 - share) / 8), 8, 8, 8, 8, 8])


@pytest.mark.parametrize("kind", ["llama3", "longrope"])
def test_scaling_that_cannot_be_written_is_refused(weights, kind):
    with pytest.raises(WeightsError, match=r"incomplete|not supported"):
        convert(weights(), rope_scaling={"rope_type": kind})
