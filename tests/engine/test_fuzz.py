"""Whatever a file holds, the engine uses it or says what is wrong. FUZZ_CASES sets how many of each kind are tried."""

import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
import pytest

from engine.damage import spoil_bytes, spoil_json, spoil_safetensors
from engine.rig import Type, random_weights
from perfbisect_engine import Engine, EngineError, kernels
from perfbisect_engine.context import Context
from perfbisect_engine.model import Model
from perfbisect_engine.threads import Pool
from perfbisect_engine.weights import layout
from perfbisect_engine.weights.checkpoint import Checkpoint
from perfbisect_engine.weights.config import Config
from perfbisect_engine.weights.container import RUNNABLE
from perfbisect_engine.weights.convert import Conversion, add_shape
from perfbisect_engine.weights.generate import generate
from perfbisect_engine.weights.reader import Header
from perfbisect_engine.weights.requantize import requantize
from perfbisect_engine.weights.writer import writing

pytestmark = pytest.mark.filterwarnings("error")
CASES = int(os.environ.get("FUZZ_CASES", "150"))
SMALL = {"vocab_size": 288, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
SCALING = {"factor": 4.0, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
BPE = {"type": "BPE", "vocab": {"h": 0, "e": 1, "he": 2, "l": 3}, "merges": ["h e", ["l", "l"]]}
FAST = {
    "byte-level": {"model": BPE, "decoder": BYTE_LEVEL, "pre_tokenizer": {"pretokenizers": [BYTE_LEVEL]}},
    "exported": {"model": BPE | {"byte_fallback": True, "unk_token": "l"}},
}
SETTINGS = {
    "added_tokens_decoder": {"5": {"content": "<s>", "special": True}},
    "add_bos_token": True,
    "bos_token": {"content": "<s>"},
    "eos_token": "</s>",
    "chat_template": [{"name": "default", "template": "T"}],
}


@pytest.fixture(scope="module", params=["sentencepiece", *FAST])
def folder(request, tmp_path_factory) -> Path:
    """Original weights with each kind of tokenizer, and beside the folder the F16 file that they become."""
    (folder := tmp_path_factory.mktemp("fuzz") / "model").mkdir()
    generate(Config.model_validate(SMALL | {"num_attention_heads": 2}), folder, shard_bytes=30_000)
    scaling = SCALING | {"rope_type": {"byte-level": "llama3", "exported": "linear"}.get(request.param, "yarn")}
    files = {
        "config.json": json.loads((folder / "config.json").read_text()) | {"rope_scaling": scaling},
        "tokenizer_config.json": SETTINGS,
        "added_tokens.json": {"<x>": 6},
    }
    if request.param in FAST:
        (folder / "tokenizer.model").unlink()
        files["tokenizer.json"] = FAST[request.param] | {"added_tokens": [{"id": 7, "content": "</s>"}]}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    Conversion(Checkpoint(folder), conservative=False).write(folder.with_suffix(".gguf"))
    return folder


def fuzz(case: Callable[[Random], object]) -> None:
    """Some cases must get through and some must be refused, or they have stopped reaching the code."""
    outcomes = Counter[str]()
    for seed in range(CASES):
        try:
            case(Random(seed))
            outcomes["used"] += 1
        except EngineError as error:
            assert re.search(r"[.:] [A-Za-z].*\.$", str(error), re.DOTALL), f"seed {seed} names no next step"
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    print(dict(outcomes))
    assert len(outcomes) == 2


def run(random: Random, file: Path) -> None:
    engine = Engine(file, threads=1, context=24, isa=random.choice(kernels.available()), lazy=random.random() < 0.5)
    assert engine.model.description
    list(engine.generate("hello <x>é", 3))


@pytest.mark.parametrize("command", ["run", "quantize"])
def test_spoilt_gguf(folder, tmp_path, command):
    header, file = Header(folder.with_suffix(".gguf")), tmp_path / "spoilt.gguf"
    whole = header.file.read_bytes()
    names = [whole.index(name.encode()) + len(name) for name in (*header.fields, *header.tensors)]
    landmarks = [0, *names, *(tensor.offset for tensor in header.tensors.values())]

    def case(random: Random) -> None:
        file.write_bytes(spoil_bytes(random, whole, landmarks))
        if command == "run":
            run(random, file)
        else:
            requantize(file, tmp_path / "out.gguf", random.choice(["Q4_0", "Q5_1", "Q8_0", "BF16", "F16"]))

    fuzz(case)


def test_spoilt_original_weights(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "model")
    spoilers = {".json": spoil_json, ".safetensors": spoil_safetensors, ".model": spoil_bytes}

    def case(random: Random) -> None:
        file = random.choice(sorted(copy.iterdir()))
        file.write_bytes(spoilers[file.suffix](random, file.read_bytes()))
        try:
            conversion = Conversion(Checkpoint(copy), conservative=random.random() < 0.2)
            conversion.write(tmp_path / "out.gguf", random.choice(["F16", "Q4_0", "Q8_0"]))
        finally:
            shutil.copy(folder / file.name, file)
        run(random, tmp_path / "out.gguf")

    fuzz(case)


def write_odd_model(random: Random, file: Path) -> None:
    """A valid file of any small shape, in which each matrix has a type of its own."""
    kv_heads, widths = random.randint(1, 3), [1, 7, 32, 33, 96, 256, 257]
    config = Config(
        vocab_size=random.choice(widths),
        hidden_size=random.choice(widths),
        intermediate_size=random.choice(widths),
        num_hidden_layers=random.randint(1, 2),
        num_attention_heads=kv_heads * random.choice([1, 2, 9]),
        num_key_value_heads=kv_heads,
        head_dim=random.choice([2, 6, 32, 34, 64]),
        attention_bias=random.random() < 0.3,
    )
    with writing(file, "llama", "F16") as writer:
        add_shape(writer, config)
        for tensor in layout.tensors(config):
            if len(tensor.shape) == 1:
                writer.add_tensor(tensor.name, np.ones(tensor.shape, np.float32))
                continue
            kind = Type(random.choice([kind for kind, each in RUNNABLE.items() if not tensor.shape[1] % each.block]))
            writer.add_tensor(tensor.name, random_weights(kind, *tensor.shape), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


@pytest.mark.parametrize("seed", range(CASES // 10))
def test_odd_shapes_give_the_same_logits_however_the_work_is_cut(tmp_path, seed):
    random, file = Random(seed), tmp_path / "odd.gguf"
    write_odd_model(random, file)
    isa, length, sequences = random.choice(kernels.available()), random.choice([1, 2, 17, 33, 131, 300]), 1 + seed % 3

    def logits(threads: int, batch: int, loaded: bool) -> np.ndarray:
        pool = Pool([None] * threads)
        context = Context(Model(file, pool if loaded else None, isa), pool, length + 1, batch, sequences, blas="off")
        for sequence in range(sequences):
            context.evaluate(np.arange(length) % context.model.vocabulary_size, sequence)
        return context.advance([0] * sequences)

    expected = logits(1, 512, loaded=True)
    assert np.isfinite(expected).all()
    assert (logits(random.randint(2, 5), random.choice([16, 150]), loaded=seed % 2) == expected).all()
