"""Original weights to a GGUF file, a few rows at a time.

A conservative file leaves out what older llama.cpp revisions refuse: tied embeddings, `tokenizer.ggml.pre` and
`rope_freqs.weight`. No file holds a name, path or date, so equal weights give equal bytes.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from safetensors import safe_open

from perfbisect_engine import bounds, rope
from perfbisect_engine.weights import layout, quants
from perfbisect_engine.weights.checkpoint import CONFIG, Checkpoint
from perfbisect_engine.weights.config import Config, RopeScaling
from perfbisect_engine.weights.files import WeightsError
from perfbisect_engine.weights.quantize import type_for
from perfbisect_engine.weights.vocabulary import Vocabulary, read_vocabulary
from perfbisect_engine.weights.writer import Entry, write_tensors, writing

_READABLE = ("BF16", "F16", "F32")


class Conversion:
    """Making one checks the model, so that nothing is written for one that cannot be converted."""

    def __init__(self, checkpoint: Checkpoint, conservative: bool = True) -> None:
        self._checkpoint, self._conservative = checkpoint, conservative
        self._config = Config.load(checkpoint.folder / CONFIG)
        self._tensors = [self._checked(tensor) for tensor in layout.tensors(self._config)]
        if self._config.vocab_size > bounds.ARRAY_ITEMS:
            raise WeightsError(f"{checkpoint.folder} has over {bounds.ARRAY_ITEMS} tokens. Use another model.")
        self._vocabulary = read_vocabulary(checkpoint.folder, self._config)
        self._rope_factors = None if conservative else _rope_factors(self._config)
        if not conservative and self._config.tie_word_embeddings:
            self._tensors.pop()
        if not conservative and not self._vocabulary.splitting:
            raise WeightsError(
                f"The tokenizer in {checkpoint.folder} splits text in a way that is not supported. "
                "Use llama.cpp's converter, or --conservative if only the speed matters."
            )

    def write(self, out: Path, quant: str = "F16", each_tensor: Callable[[], None] = lambda: None) -> None:
        quants.check_writable(quant)
        output = None if self._conservative else self._tensors[0 if self._config.tie_word_embeddings else -1]
        entries = [
            Entry(
                each.name,
                each.shape,
                type_for(each.shape, quant, each is output),
                partial(self._read, each),
                together=self._config.head_size if each.rotary_heads else 1,
            )
            for each in self._tensors
        ]
        if (factors := self._rope_factors) is not None:
            entries.append(Entry("rope_freqs.weight", factors.shape, Type.F32, factors.__getitem__))
        with writing(out, self._config.architecture, quant) as writer:
            add_shape(writer, self._config)
            _add_vocabulary(writer, self._vocabulary)
            if not self._conservative:
                writer.add_tokenizer_pre(str(self._vocabulary.splitting))
                if self._vocabulary.chat_template:
                    writer.add_chat_template(self._vocabulary.chat_template)
            write_tensors(writer, entries, each_tensor)

    def _checked(self, tensor: layout.Tensor) -> layout.Tensor:
        stored = self._checkpoint.tensors.get(tensor.source)
        if stored and stored.dtype in _READABLE and stored.shape == tensor.shape:
            return tensor
        found = f"is {stored.dtype} {list(stored.shape)}" if stored else "is missing"
        raise WeightsError(
            f"In {self._checkpoint.folder}, {tensor.source} {found}, where {CONFIG} calls for {list(tensor.shape)} "
            f"in one of {', '.join(_READABLE)}. Use the model's complete, unquantised weights."
        )

    def _read(self, tensor: layout.Tensor, rows: slice) -> NDArray[Any]:
        # Opened for each piece, so that the pages already read leave this process's memory.
        with safe_open(self._checkpoint.tensors[tensor.source].shard, "numpy") as shard:
            values: NDArray[Any] = shard.get_slice(tensor.source)[rows]
        if tensor.rotary_heads:
            halves = values.reshape(-1, 2, self._config.head_size // 2, *tensor.shape[1:])
            return halves.swapaxes(1, 2).reshape(values.shape)
        return values


def add_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.kv_heads)
    if config.head_size * config.num_attention_heads != config.hidden_size:
        writer.add_key_length(config.head_size)
        writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope_theta)
    scaling = config.rope_scaling or RopeScaling()
    if scaling.kind in ("linear", "yarn") and scaling.factor:
        writer.add_rope_scaling_type(gguf.RopeScalingType(scaling.kind))
        writer.add_rope_scaling_factor(scaling.factor)
        if original := scaling.original_max_position_embeddings:
            writer.add_rope_scaling_orig_ctx_len(original)


@np.errstate(all="ignore")
def _rope_factors(config: Config) -> NDArray[np.float32] | None:
    """What Llama 3.1 divides each frequency by: 1 if it turns often within the original context, `factor` if seldom."""
    scaling = config.rope_scaling or RopeScaling()
    if scaling.kind in ("default", "linear", "yarn", "dynamic"):  # the last changes nothing within the context
        return None
    if scaling.kind != "llama3":
        raise WeightsError(f"RoPE scaling of type {scaling.kind} is not supported. Use llama.cpp's converter.")
    factor, original = scaling.factor, scaling.original_max_position_embeddings
    seldom, often = scaling.low_freq_factor, scaling.high_freq_factor
    if not (factor and original and seldom and often):
        raise WeightsError(f"The model's rope_scaling is incomplete. Download {CONFIG} again.")
    turns = original * rope.frequencies(config.rope_theta, config.head_size) / (2 * np.pi)
    factors: NDArray[np.float32] = (1 / np.interp(turns, [seldom, often], [1 / factor, 1])).astype(np.float32)
    return factors


def _add_vocabulary(writer: gguf.GGUFWriter, vocabulary: Vocabulary) -> None:
    writer.add_tokenizer_model(vocabulary.model)
    writer.add_token_list([token.text for token in vocabulary.tokens])
    writer.add_token_scores([float(token.score) for token in vocabulary.tokens])
    writer.add_token_types([int(token.kind) for token in vocabulary.tokens])
    writer.add_token_merges(vocabulary.merges)
    if vocabulary.bos is not None:
        writer.add_bos_token_id(vocabulary.bos)
    if vocabulary.eos is not None:
        writer.add_eos_token_id(vocabulary.eos)
    writer.add_add_bos_token(vocabulary.adds_bos)
