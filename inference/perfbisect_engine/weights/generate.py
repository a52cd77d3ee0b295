"""Seeded random weights of any llama-family shape, as a Hugging Face folder."""

import json
import zlib
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from statistics import NormalDist
from string import ascii_letters, ascii_lowercase, digits, punctuation

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec  # type: ignore[attr-defined]

from perfbisect_engine.weights import layout
from perfbisect_engine.weights.checkpoint import CONFIG, INDEX, SINGLE, shard_name
from perfbisect_engine.weights.config import CLASSES, Config

_SHARD_BYTES = 512 << 20  # a shard is held in memory while it is written
_SMALLEST_VOCABULARY = 288  # three special tokens, the 256 bytes and a few pieces, rounded up to a multiple of 32
_SPACE = "▁"
_WORDS = ("a", "the", "and", "hello", "of", "to", "in", "is")  # one token each, as in real vocabularies
_QUANTILES = np.array([NormalDist().inv_cdf((byte + 0.5) / 256) for byte in range(256)])
_F16_BYTES = 2


def generate(shape: Config, folder: Path, shard_bytes: int = _SHARD_BYTES) -> None:
    """Write F16 weights, config.json and a SentencePiece tokenizer, in the plain form that 2023's converters read."""
    config = shape.model_copy(
        update={
            "vocab_size": max(shape.vocab_size, _SMALLEST_VOCABULARY),
            "num_key_value_heads": shape.kv_heads,
            "tie_word_embeddings": False,
            "rope_scaling": None,
            "bos_token_id": 1,
            "eos_token_id": 2,
        }
    )
    about = {"architectures": [CLASSES[config.model_type]], "hidden_act": "silu", "torch_dtype": "float16"}
    (folder / CONFIG).write_text(json.dumps(about | config.model_dump(exclude_none=True), indent=2))
    (folder / "tokenizer.model").write_bytes(_tokenizer(config.vocab_size))

    shards: list[list[layout.Tensor]] = [[]]
    for tensor in layout.tensors(config):
        if shards[-1] and _F16_BYTES * sum(each.size for each in (*shards[-1], tensor)) > shard_bytes:
            shards.append([])
        shards[-1].append(tensor)
    places: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        name = shard_name(number, len(shards)) if len(shards) > 1 else SINGLE
        save_file({tensor.source: _values(tensor) for tensor in shard}, folder / name)
        places |= {tensor.source: name for tensor in shard}
    if len(shards) > 1:
        (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}, indent=2))


def _values(tensor: layout.Tensor) -> NDArray[np.float16]:
    """Each matrix keeps the variance of its input, so that activations neither overflow nor turn denormal."""
    if tensor.name.endswith("norm.weight"):
        return np.ones(tensor.shape, np.float16)
    spread = 1 if tensor.source == layout.EMBEDDING else tensor.shape[-1] ** -0.5
    levels = np.copysign(np.maximum(abs(_QUANTILES) * spread, np.finfo(np.float16).smallest_normal), _QUANTILES)
    # Raw bits are the same in every NumPy release, and far quicker to draw than normal variates.
    bits = np.random.PCG64(zlib.crc32(tensor.name.encode())).random_raw(-(-tensor.size // 8))
    values: NDArray[np.float16] = levels.astype(np.float16)[bits.view(np.uint8)[: tensor.size]]
    return values.reshape(tensor.shape)


def _tokenizer(size: int) -> bytes:
    """Laid out as Llama's: <unk>, <s>, </s>, the bytes, then the pieces from the best down."""
    model = ModelProto(trainer_spec=TrainerSpec(model_type=TrainerSpec.BPE, vocab_size=size, byte_fallback=True))
    model.normalizer_spec.name = "identity"
    kinds = ModelProto.SentencePiece
    pieces = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    pieces |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    texts = _texts()
    while len(pieces) < size:
        pieces[next(texts)] = kinds.NORMAL
    for rank, (text, kind) in enumerate(pieces.items()):
        model.pieces.add(piece=text, type=kind, score=-rank if kind == kinds.NORMAL else 0)
    return bytes(model.SerializeToString(deterministic=True))


def _texts() -> Iterator[str]:
    """Without end, and with repeats. A word comes after its prefixes, since BPE reaches it through them."""
    yield from (_SPACE + word[:length] for word in _WORDS for length in range(len(word) + 1))
    yield from ascii_letters + digits + punctuation
    for length in count(1):
        for letters in product(ascii_lowercase, repeat=length):
            yield from ("".join(letters), _SPACE + "".join(letters))
