"""Whatever a file holds, the engine runs it or says what is wrong."""

import os
import struct
from pathlib import Path

import gguf
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfbisect_engine import Engine, EngineError, bounds
from perfbisect_engine.weights.container import checked_parts
from perfbisect_engine.weights.reader import Header
from perfbisect_engine.weights.writer import write_tensors, writing

Kind = gguf.GGUFValueType
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)
VALUES = {
    Kind.UINT8: st.integers(0, 255),
    Kind.INT16: st.integers(-(2**15), 2**15 - 1),
    Kind.UINT32: st.integers(0, 2**32 - 1),
    Kind.INT64: st.integers(-(2**63), 2**63 - 1),
    Kind.FLOAT32: st.floats(width=32, allow_nan=False),
    Kind.FLOAT64: st.floats(allow_nan=False),
    Kind.BOOL: st.booleans(),
    Kind.STRING: st.binary(),
}
FIELDS = st.one_of(st.tuples(st.just(kind), each | st.lists(each, min_size=1)) for kind, each in VALUES.items())


@pytest.fixture(scope="module")
def file(tmp_path_factory) -> Path:
    return tmp_path_factory.mktemp("damaged") / "model.gguf"


def generate(file: Path) -> str:
    return "".join(Engine(file, threads=1, context=16).generate("hello é", 2))


def after(data: bytes, name: str) -> int:
    return data.index(struct.pack("<Q", len(name)) + name.encode()) + 8 + len(name)


def replaced(data: bytes, at: int, new: bytes) -> bytes:
    return data[:at] + new + data[at + len(new) :]


@settings(SEEDED, max_examples=60)
@given(fields=st.dictionaries(st.text(min_size=1), FIELDS, max_size=5))
def test_fields_read_as_the_gguf_library_wrote_them(file, fields):
    with writing(file, "llama", "F32") as writer:
        for key, (kind, value) in fields.items():
            writer.add_key_value(key, value, *((Kind.ARRAY, kind) if isinstance(value, list) else (kind,)))
        write_tensors(writer, [], lambda: None)
    header = Header(file)
    assert {key: header.value(key) for key in fields} == {key: value for key, (_, value) in fields.items()}


@SEEDED
@given(noise=st.binary(max_size=80), counts=st.tuples(*[st.integers(0, 3) | st.integers(0, 2**64 - 1)] * 2))
def test_noise_is_refused(file, noise, counts):
    file.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, *counts) + noise)
    with pytest.raises(EngineError):
        generate(file)


@SEEDED
@given(data=st.data())
def test_a_truncated_file_is_refused(tiny, file, data):
    whole = tiny("Q4_0").read_bytes()
    file.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 32))])  # the last bytes may be padding
    with pytest.raises(EngineError, match=r"truncated|not a GGUF"):
        generate(file)


@pytest.mark.parametrize(
    ("name", "skip", "new", "message"),
    [
        ("general.architecture", 12, b"mamba", "architecture 'mamba'"),
        ("llama.block_count", 4, b"\3", r"blk\.2\..* is missing"),
        ("llama.block_count", 4, b"\1", r"has a tensor 'blk\.1\."),
        ("llama.attention.head_count", 4, b"\0", "head_count has an unusable value"),
        ("llama.attention.head_count_kv", 4, b"\3", "4 heads for 3 KV heads"),
        ("llama.attention.head_count", 5, b"\4", "head_count over 1024"),
        ("llama.feed_forward_length", 6, b"\x10", "feed_forward_length over 1048576"),
        ("llama.feed_forward_length", 4, b"\x20", "has the shape"),
        ("tokenizer.ggml.model", 12, b"other", "tokenizer of type 'other'"),
        ("blk.0.attn_q.weight", 20, bytes([gguf.GGMLQuantizationType.IQ4_NL]), "is IQ4_NL, which is not supported"),
        ("blk.0.attn_q.weight", 20, bytes([gguf.GGMLQuantizationType.Q4_K]), "damaged"),
    ],
)
def test_the_message_names_the_fault(tiny, file, name, skip, new, message):
    content = tiny("Q4_0").read_bytes()
    file.write_bytes(replaced(content, after(content, name) + skip, new))
    with pytest.raises(EngineError, match=message):
        generate(file)


@pytest.mark.parametrize(
    "fields",
    [
        struct.pack("<Q", bounds.ENTRIES + 1),
        struct.pack("<QQ", 1, bounds.ENTRIES + 1),
        struct.pack("<QQIIQ", 1, 0, Kind.ARRAY, Kind.STRING, bounds.ARRAY_ITEMS + 1),
        struct.pack("<QQIQ", 1, 0, Kind.STRING, bounds.FILE_BYTES),
    ],
    ids=["fields", "name", "array", "bytes"],
)
def test_a_header_past_the_bounds_is_refused(file, fields):
    file.write_bytes(b"GGUF" + struct.pack("<IQ", 3, 0) + fields)
    os.truncate(file, 2 * bounds.FILE_BYTES)  # zeros, which read as empty fields and strings
    with pytest.raises(EngineError, match="damaged"):
        Header(file)


def test_tensors_that_overlap_are_refused(tiny, file):
    content, tensors = tiny().read_bytes(), Header(tiny()).tensors
    for name, tensor in tensors.items():
        content = replaced(content, after(content, name) + 8 + 8 * len(tensor.shape), bytes(8))
    file.write_bytes(content[: len(content) // 2])
    assert checked_parts(file)
    with pytest.raises(EngineError, match="damaged"):
        generate(file)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(EngineError, match="is a pipe"):
        generate(tmp_path / "pipe")


def test_a_message_neither_floods_nor_steers_the_terminal():
    message = str(EngineError("A \x1b[2J" + "x" * 10**6 + " file. Do this."))
    assert len(message) < 1100
    assert message.startswith(r"A \x1b[2J")
    assert message.endswith("Do this.")


def test_weights_that_are_not_numbers(tiny, file):
    at = Header(tiny()).tensors["output_norm.weight"].offset
    file.write_bytes(replaced(tiny().read_bytes(), at, np.float32("nan").tobytes()))
    with pytest.raises(EngineError, match="not a number"):
        generate(file)


def test_a_split_file(tiny, tmp_path):
    reader = gguf.GGUFReader(tiny())
    writer = gguf.GGUFWriter(tmp_path / "split.gguf", "llama", split_max_tensors=15)
    for key, field in reader.fields.items():
        if key.startswith("llama."):
            writer.add_key_value(key, field.contents(), field.types[0])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert (Engine(tmp_path / "split-00001-of-00002.gguf").logits([1, 2]) == Engine(tiny()).logits([1, 2])).all()
