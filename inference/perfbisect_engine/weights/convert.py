"""Original weights to a GGUF file, one tensor at a time.

The file leaves out what older llama.cpp revisions refuse: tied embeddings, `tokenizer.ggml.pre` and
`rope_freqs.weight`. It holds no name, path or date, so equal weights give equal bytes.
"""

from collections.abc import Callable
from contextlib import closing
from math import prod
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from perfbisect_engine.weights import layout, quants
from perfbisect_engine.weights.checkpoint import CONFIG, Checkpoint
from perfbisect_engine.weights.config import Config
from perfbisect_engine.weights.files import WeightsError
from perfbisect_engine.weights.quantize import encode, type_for
from perfbisect_engine.weights.vocabulary import Vocabulary, read_vocabulary

_READABLE = ("BF16", "F16", "F32")


class Conversion:
    """Making one checks the model, so that nothing is written for one that cannot be converted."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._config = Config.load(checkpoint.folder / CONFIG)
        self._tensors = [self._checked(tensor) for tensor in layout.tensors(self._config)]
        self._vocabulary = read_vocabulary(checkpoint.folder, self._config)

    def write(self, out: Path, quant: str = "F16", each_tensor: Callable[[], None] = lambda: None) -> None:
        quants.check_writable(quant)
        kinds = {tensor: type_for(tensor.shape, quant) for tensor in self._tensors}
        with closing(gguf.GGUFWriter(out, self._config.architecture)) as writer:
            writer.add_file_type(gguf.LlamaFileType["ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"])
            writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
            _add_shape(writer, self._config)
            _add_vocabulary(writer, self._vocabulary)
            for tensor, kind in kinds.items():
                in_bytes = gguf.quant_shape_to_byte_shape(tensor.shape, kind)
                writer.add_tensor_info(tensor.name, in_bytes, np.dtype(np.uint8), prod(in_bytes), kind)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for tensor, kind in kinds.items():
                each_tensor()
                writer.write_tensor_data(encode(self._read(tensor), kind))

    def _checked(self, tensor: layout.Tensor) -> layout.Tensor:
        stored = self._checkpoint.tensors.get(tensor.source)
        if stored and stored.dtype in _READABLE and stored.shape == tensor.shape:
            return tensor
        found = f"is {stored.dtype} {list(stored.shape)}" if stored else "is missing"
        raise WeightsError(
            f"In {self._checkpoint.folder}, {tensor.source} {found}, where {CONFIG} calls for {list(tensor.shape)} "
            f"in one of {', '.join(_READABLE)}. Use the model's complete, unquantised weights."
        )

    def _read(self, tensor: layout.Tensor) -> NDArray[Any]:
        # Opened for each tensor, so that the pages already read leave this process's memory.
        with safe_open(self._checkpoint.tensors[tensor.source].shard, "numpy") as shard:
            values: NDArray[Any] = shard.get_tensor(tensor.source)
        if tensor.rotary_heads:
            halves = values.reshape(tensor.rotary_heads, 2, -1, *tensor.shape[1:])
            return halves.swapaxes(1, 2).reshape(tensor.shape)
        return values


def _add_shape(writer: gguf.GGUFWriter, config: Config) -> None:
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
    scaling = config.rope_scaling or {}
    if (kind := scaling.get("rope_type") or scaling.get("type")) in ("linear", "yarn") and "factor" in scaling:
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(scaling["factor"])
        if original := scaling.get("original_max_position_embeddings"):
            writer.add_rope_scaling_orig_ctx_len(original)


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
