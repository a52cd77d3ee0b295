"""The tensors of a llama-family model: their shapes, and their names before and after conversion."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from perfbisect_engine.weights.config import Config

EMBEDDING = "model.embed_tokens.weight"
OUTPUT = "lm_head.weight"


@dataclass(frozen=True)
class Tensor:
    source: str
    """Its name in safetensors."""
    name: str
    """Its name in GGUF."""
    shape: tuple[int, ...]
    rotary_heads: int = 0
    """If not 0, its rows form this many heads, whose two halves GGUF wants interleaved."""

    @property
    def size(self) -> int:
        return prod(self.shape)


def tensors(config: Config) -> Iterator[Tensor]:
    """In the order in which a forward pass reads them."""
    width, inner = config.hidden_size, config.intermediate_size
    q_rows, kv_rows = config.num_attention_heads * config.head_size, config.kv_heads * config.head_size
    qkv_bias = config.attention_bias or config.architecture == "qwen2"
    # GGUF's llama rotates adjacent pairs; its qwen2 rotates halves, as Hugging Face does.
    q_heads, k_heads = (config.num_attention_heads, config.kv_heads) if config.architecture == "llama" else (0, 0)
    block = (
        ("input_layernorm", "attn_norm", (width,), False, 0),
        ("self_attn.q_proj", "attn_q", (q_rows, width), qkv_bias, q_heads),
        ("self_attn.k_proj", "attn_k", (kv_rows, width), qkv_bias, k_heads),
        ("self_attn.v_proj", "attn_v", (kv_rows, width), qkv_bias, 0),
        ("self_attn.o_proj", "attn_output", (width, q_rows), config.attention_bias, 0),
        ("post_attention_layernorm", "ffn_norm", (width,), False, 0),
        ("mlp.gate_proj", "ffn_gate", (inner, width), config.mlp_bias, 0),
        ("mlp.up_proj", "ffn_up", (inner, width), config.mlp_bias, 0),
        ("mlp.down_proj", "ffn_down", (width, inner), config.mlp_bias, 0),
    )
    yield Tensor(EMBEDDING, "token_embd.weight", (config.vocab_size, width))
    for layer in range(config.num_hidden_layers):
        for source, name, shape, biased, heads in block:
            yield Tensor(f"model.layers.{layer}.{source}.weight", f"blk.{layer}.{name}.weight", shape, heads)
            if biased:
                yield Tensor(f"model.layers.{layer}.{source}.bias", f"blk.{layer}.{name}.bias", shape[:1], heads)
    yield Tensor("model.norm.weight", "output_norm.weight", (width,))
    # Tied embeddings are written out twice, because llama.cpp loads them only from b2363.
    yield Tensor(EMBEDDING if config.tie_word_embeddings else OUTPUT, "output.weight", (config.vocab_size, width))


def parameters(config: Config) -> int:
    """How many numbers `tensors` hold, found without walking through every layer."""
    one, two = (sum(t.size for t in tensors(config.model_copy(update={"num_hidden_layers": n}))) for n in (1, 2))
    return one + (two - one) * (config.num_hidden_layers - 1)
