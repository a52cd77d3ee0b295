"""Configs, folders and converted files as users have them."""

import os
import struct

import pytest

from perfbisect_engine import bounds
from perfbisect_engine.weights import quants
from perfbisect_engine.weights.checkpoint import INDEX, SINGLE, Checkpoint
from perfbisect_engine.weights.config import Config
from perfbisect_engine.weights.container import checked_parts
from perfbisect_engine.weights.convert import Conversion
from perfbisect_engine.weights.files import WeightsError

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_as_windows_saves_it(tmp_path, config_text, encoding):
    text = config_text(_name_or_path="NAME", rope_theta=None).replace("NAME", "modèle préféré")
    (file := tmp_path / "config.json").write_text(text, encoding=encoding, newline="\r\n")
    assert (Config.load(file).head_size, Config.load(file).rope_theta) == (16, 10000)


def test_a_config_of_transformers_5(tmp_path, config_text):
    text = config_text(architectures=["Qwen2ForCausalLM"], rope_parameters={"rope_theta": 5e5})
    (file := tmp_path / "config.json").write_text(text)
    assert (Config.load(file).architecture, Config.load(file).rope_theta) == ("qwen2", 5e5)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model_type": "mixtral"}, "describes a mixtral model"),
        ({"architectures": ["GPT2LMHeadModel"]}, "describes a GPT2LMHeadModel model"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"num_hidden_layers": 0}, "num_hidden_layers is 0"),
        ({"rope_scaling": {"factor": "x"}}, "rope_scaling.factor is 'x'"),
        ({"rope_theta": 1e300}, "rope_theta is"),
        ({"num_attention_heads": 6}, "multiple of num_attention_heads"),
        ({"num_key_value_heads": 3}, "multiple of num_key_value_heads"),
    ],
)
def test_a_wrong_config(tmp_path, config_text, values, message):
    (file := tmp_path / "config.json").write_text(config_text(**values))
    with pytest.raises(WeightsError, match=message):
        Config.load(file)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (SINGLE, None, "no weights in safetensors"),
        (SINGLE, LFS_POINTER, "git lfs pull"),
        (SINGLE, "", "truncated or damaged"),
        ("tokenizer.model", LFS_POINTER, "git lfs pull"),
        ("config.json", None, "no config.json"),
        ("config.json", "{", "not valid JSON"),
        pytest.param("config.json", "[" * 100_000, "not valid JSON", id="deep"),
        ("config.json", "[]", "not hold a JSON object"),
    ],
)
def test_a_damaged_folder(weights, name, content, message):
    file = weights() / name
    file.unlink() if content is None else file.write_text(content)
    with pytest.raises(WeightsError, match=message):
        Checkpoint(file.parent)


def test_a_config_past_the_limit_is_not_read(weights):
    os.truncate((folder := weights()) / "config.json", bounds.FILE_BYTES + 1)
    with pytest.raises(WeightsError, match="over the limit of 128 MiB"):
        Checkpoint(folder)


@pytest.mark.parametrize("indexed", [True, False])
def test_an_interrupted_download_of_shards(weights, indexed):
    folder = weights(shard_bytes=40_000)
    if not indexed:
        (folder / INDEX).unlink()
    last = Checkpoint(folder).shards[-1]
    last.write_bytes(last.read_bytes()[:-1])
    with pytest.raises(WeightsError, match="truncated"):
        Checkpoint(folder)
    last.unlink()
    with pytest.raises(WeightsError, match=f"lacks {last.name}"):
        Checkpoint(folder)


@pytest.fixture
def whole(weights, tmp_path) -> bytes:
    Conversion(Checkpoint(weights())).write(tmp_path / "whole.gguf", "Q4_0")
    return (tmp_path / "whole.gguf").read_bytes()


def test_a_gguf_cut_anywhere_is_refused(whole, tmp_path):
    assert checked_parts(tmp_path / "whole.gguf")
    for length in [*range(0, 64, 3), *range(64, len(whole), 997), len(whole) - 1]:
        (file := tmp_path / "cut.gguf").write_bytes(whole[:length])
        with pytest.raises(WeightsError, match=r"truncated|not a GGUF"):
            checked_parts(file)


def test_a_split_gguf_needs_every_part(whole, tmp_path):
    first, second = (tmp_path / f"m-0000{n}-of-00002.gguf" for n in (1, 2))
    second.write_bytes(whole)
    with pytest.raises(WeightsError, match=first.name):
        checked_parts(second)
    first.write_bytes(whole)
    assert checked_parts(second) == [first, second]


@pytest.mark.parametrize(
    "content",
    [b"tjgg\3\0\0\0", (b"GGUF" + struct.pack("<4I1s3IQ", 1, 1, 0, 1, b"t", 1, 8, 999, 0)).ljust(96, b"\0")],
    ids=["ggjt", "version 1 with a type of a fork"],
)
def test_old_and_foreign_files_are_accepted(tmp_path, content):
    (file := tmp_path / "model.bin").write_bytes(content)
    assert checked_parts(file) == [file]


def test_names_of_quantisations():
    for quant in ("Q4_0", "Q4_K_M", "Q4_K", "IQ2_XXS", "Q4_0_4_8", "IQ4_KS", "F32"):
        quants.check_known(quant)
    with pytest.raises(WeightsError, match="Did you mean Q4_K_M"):
        quants.check_known("Q4_KM")
