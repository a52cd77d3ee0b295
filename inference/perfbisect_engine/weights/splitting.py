"""How byte-level BPE tokenizers cut text into words, under the names that `tokenizer.ggml.pre` gives them."""

from typing import Any

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_DIGIT = r"\p{N}"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"


def _like_gpt4(number: str) -> str:
    return rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{_LEAD}\p{{L}}+|{number}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}"


PATTERNS = {
    "gpt-2": (_GPT2,),
    "smollm": (_DIGIT, _GPT2),
    "llama-bpe": (_like_gpt4(_DIGIT + "{1,3}"),),
    "qwen2": (_like_gpt4(_DIGIT),),
    "tekken": (
        rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
    ),
    "default": (r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"),  # what llama.cpp does if the file names none
}
"""Each pattern cuts up the pieces that the one before it left."""

ALIASES = {"llama3": "llama-bpe", "llama-v3": "llama-bpe", "deepseek-r1-qwen": "qwen2"}
WHOLE_WORDS = ("llama-bpe", "tekken")
"""These take a word that is in the vocabulary as it is, whatever the merges would make of it."""


def name_of(pre_tokenizer: dict[str, Any]) -> str | None:
    """The name for the `pre_tokenizer` of a tokenizer.json."""
    patterns: list[str | None] = []
    for stage in pre_tokenizer.get("pretokenizers", [pre_tokenizer]):
        if stage.get("type") == "ByteLevel" and not stage.get("add_prefix_space"):
            patterns += [_GPT2] * bool(stage.get("use_regex", True))
        elif stage.get("type") == "Digits" and stage.get("individual_digits"):
            patterns.append(_DIGIT)
        else:
            patterns.append(stage.get("pattern", {}).get("Regex"))
    return next((name for name, known in PATTERNS.items() if list(known) == patterns), None)
