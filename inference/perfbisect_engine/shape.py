"""A model's sizes and constants, from the fields of its GGUF file."""

import math
from dataclasses import dataclass
from typing import Self, TypeVar

from perfbisect_engine import bounds
from perfbisect_engine.rope import Rope
from perfbisect_engine.weights.files import WeightsError
from perfbisect_engine.weights.reader import Header

_ADJACENT_PAIRS = {"llama": True, "qwen2": False}
"""The supported architectures. Llama 2 and 3, Mistral and SmolLM2 are all llama."""

Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    width: int
    inner: int
    """The width of the feed-forward block."""
    heads: int
    kv_heads: int
    head_size: int
    trained_context: int
    epsilon: float
    rope: Rope

    @classmethod
    def read(cls, header: Header) -> Self:
        architecture = header.get("general.architecture", str)

        def require(condition: bool, otherwise: str) -> None:
            if not condition:
                raise WeightsError(
                    f"{header.file} {otherwise}, which is not supported. Use a Llama, Mistral, SmolLM2 or Qwen2 model."
                )

        def positive(name: str, kind: type[Number], default: Number | None = None, most: float = math.inf) -> Number:
            value = header.get(key := f"{architecture}.{name}", kind, default)
            if not 0 < value < math.inf:
                raise header.unusable(key)
            require(value <= most, f"has a {name} over {most}")
            return value

        require(architecture in _ADJACENT_PAIRS, f"has the architecture {architecture!r}")
        require(not header.get(f"{architecture}.expert_count", int, 0), "is a mixture of experts")
        width = positive("embedding_length", int, most=bounds.WIDTH)
        heads = positive("attention.head_count", int, most=bounds.HEADS)
        kv_heads = positive("attention.head_count_kv", int, heads)
        head_size = positive("attention.key_length", int, width // heads, bounds.HEAD_SIZE)
        context = positive("context_length", int, most=bounds.POSITIONS)
        scaling = header.get(f"{architecture}.rope.scaling.type", str, "linear")
        rope = Rope(
            base=positive("rope.freq_base", float, 10000.0),
            adjacent=_ADJACENT_PAIRS[architecture],
            scaling=scaling,
            factor=positive("rope.scaling.factor", float, positive("rope.scale_linear", float, 1.0)),
            original_context=positive("rope.scaling.original_context_length", int, context),
            magnitude=positive("rope.scaling.attn_factor", float, 1.0),
        )
        require(not heads % kv_heads, f"has {heads} heads for {kv_heads} KV heads")
        require(not head_size % 2, f"has heads of size {head_size}")
        require(positive("rope.dimension_count", int, head_size) == head_size, "rotates only a part of each head")
        require(scaling in ("none", "linear", "yarn"), f"has RoPE scaling of type {scaling!r}")
        require(rope.base > 1, f"has a RoPE base of {rope.base}")
        return cls(
            architecture=architecture,
            layers=positive("block_count", int),
            width=width,
            inner=positive("feed_forward_length", int, most=bounds.WIDTH),
            heads=heads,
            kv_heads=kv_heads,
            head_size=head_size,
            trained_context=context,
            epsilon=positive("attention.layer_norm_rms_epsilon", float),
            rope=rope,
        )
