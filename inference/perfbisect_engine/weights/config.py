"""The shape of a llama-family model, as its config.json gives it."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from perfbisect_engine.weights.files import WeightsError, read_json

CLASSES = {"llama": "LlamaForCausalLM", "mistral": "MistralForCausalLM", "qwen2": "Qwen2ForCausalLM"}
"""The supported values of `model_type`, each with the name under which `architectures` lists it."""

Size = Annotated[int, Field(gt=0, lt=2**31)]  # GGUF holds sizes in 32 bits
Positive = Annotated[float, Field(gt=0, lt=3e38, allow_inf_nan=False)]  # and reals too


class RopeScaling(BaseModel):
    model_config = ConfigDict(frozen=True)

    rope_type: str | None = None
    type: str | None = None
    """The older name of `rope_type`."""
    factor: Positive | None = None
    low_freq_factor: Positive | None = None
    high_freq_factor: Positive | None = None
    original_max_position_embeddings: Size | None = None

    @property
    def kind(self) -> str:
        return self.rope_type or self.type or "default"


class Config(BaseModel):
    """The names and the defaults are those of Hugging Face's LlamaConfig."""

    model_config = ConfigDict(frozen=True, protected_namespaces=())

    model_type: str = "llama"
    vocab_size: Size
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Size
    num_attention_heads: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    max_position_embeddings: Size = 2048
    rms_norm_eps: Positive = 1e-6
    rope_theta: Positive = 10000.0
    rope_scaling: RopeScaling | None = None
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def architecture(self) -> str:
        """GGUF's name for it."""
        return "qwen2" if self.model_type == "qwen2" else "llama"

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if not self.head_dim and self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        if self.num_attention_heads % self.kv_heads:
            raise ValueError("num_attention_heads must be a multiple of num_key_value_heads")
        if self.head_size % 2:
            raise ValueError("the size of a head must be even")
        return self

    @classmethod
    def load(cls, file: Path) -> Self:
        values = read_json(file)
        kind = _model_type(values)
        if kind not in CLASSES:
            raise WeightsError(
                f"{file} describes a {kind} model, and only these are supported: {', '.join(CLASSES)}. "
                "Use one of them, or a ready GGUF file."
            )
        if isinstance(rope := values.get("rope_parameters"), dict):  # where transformers 5 keeps both
            values |= {"rope_theta": rope.get("rope_theta"), "rope_scaling": rope}
        try:
            return cls.model_validate({k: v for k, v in values.items() if v is not None} | {"model_type": kind})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            reason = error["msg"].removeprefix("Value error, ")
            name = ".".join(map(str, error["loc"]))
            if error["type"] == "missing":
                reason = f"{name} is missing"
            elif name:
                reason = f"{name} is {error['input']!r} ({reason.lower()})"
            raise WeightsError(f"In {file}, {reason}. Use a config.json as Hugging Face models have it.") from None


def _model_type(values: dict[str, Any]) -> str:
    if kind := values.get("model_type"):
        return str(kind)
    listed = values.get("architectures")
    name = str(listed[0]) if listed and isinstance(listed, list) else CLASSES["llama"]
    return next((kind for kind, known in CLASSES.items() if known == name), name)
