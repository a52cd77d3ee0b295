"""A model's tokens, from SentencePiece's tokenizer.model or from tokenizer.json."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gguf import TokenType
from google.protobuf.message import DecodeError
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from perfbisect_engine.weights import splitting
from perfbisect_engine.weights.checkpoint import CHAT_TEMPLATE, TOKENIZERS
from perfbisect_engine.weights.config import Config
from perfbisect_engine.weights.files import WeightsError, read, read_json

_NEVER_MERGED = -1000.0  # the score that llama.cpp's converters give to added tokens


class Token(NamedTuple):
    text: str
    score: float
    kind: TokenType


@dataclass(frozen=True)
class Vocabulary:
    model: Literal["llama", "gpt2"]
    """GGUF's names for SentencePiece and for byte-level BPE."""
    tokens: list[Token]
    """One for each row of the embedding."""
    merges: list[str]
    bos: int | None
    eos: int | None
    adds_bos: bool
    splitting: str | None
    """The value for `tokenizer.ggml.pre`, or None if the way it splits text has no name that we know."""
    chat_template: str | None


def read_vocabulary(folder: Path, config: Config) -> Vocabulary:
    try:
        vocabulary = _read(folder, config)
        for text in (*(token.text for token in vocabulary.tokens), *vocabulary.merges, vocabulary.chat_template or ""):
            str.encode(text)  # JSON can hold other types there, and halves of characters
        return vocabulary
    except (AttributeError, DecodeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise WeightsError(f"The tokenizer in {folder} is damaged ({error!r}). Download it again.") from None


def _read(folder: Path, config: Config) -> Vocabulary:
    fast, settings, added = (
        read_json(folder / name) if (folder / name).exists() else {}
        for name in ("tokenizer.json", "tokenizer_config.json", "added_tokens.json")
    )
    model = fast.get("model", {})
    byte_level = model.get("type") == "BPE" and "ByteLevel" in json.dumps(fast.get("decoder"))
    if byte_level:
        tokens = {index: Token(text, 0, TokenType.NORMAL) for text, index in model["vocab"].items()}
    elif (folder / "tokenizer.model").exists():
        tokens = _sentencepiece(folder / "tokenizer.model")
    elif model.get("type") == "BPE" and model.get("byte_fallback"):
        tokens = _exported_sentencepiece(model)
    else:
        raise WeightsError(
            f"{folder} has no SentencePiece or BPE tokenizer. Download the model's {' or '.join(TOKENIZERS)} too."
        )

    extras = {index: {"content": text} for text, index in added.items()}
    extras |= {int(index): extra for index, extra in settings.get("added_tokens_decoder", {}).items()}
    extras |= {extra["id"]: extra for extra in fast.get("added_tokens", [])}
    for index, extra in extras.items():
        if index not in tokens or tokens[index].kind == TokenType.NORMAL:
            kind = TokenType.CONTROL if extra.get("special") else TokenType.USER_DEFINED
            tokens[index] = Token(extra["content"], _NEVER_MERGED, kind)

    def special(name: str, listed: int | list[int] | None) -> int | None:
        text = settings.get(f"{name}_token")
        text = text["content"] if isinstance(text, dict) else text
        ids = [index for index, token in tokens.items() if token.text == text]
        ids += listed if isinstance(listed, list) else [] if listed is None else [listed]
        return next((int(index) for index in ids if 0 <= index < config.vocab_size), None)

    adds_bos = settings.get("add_bos_token")
    if adds_bos is None:
        adds_bos = not byte_level or '"single": [{"SpecialToken"' in json.dumps(fast.get("post_processor"))
    return Vocabulary(
        model="gpt2" if byte_level else "llama",
        tokens=[tokens.get(i) or Token(f"[PAD{i}]", _NEVER_MERGED, TokenType.UNUSED) for i in range(config.vocab_size)],
        merges=[pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]] if byte_level else [],
        bos=special("bos", config.bos_token_id),
        eos=special("eos", config.eos_token_id),
        adds_bos=bool(adds_bos),
        splitting=splitting.name_of(fast.get("pre_tokenizer") or {}) if byte_level else "default",
        chat_template=_chat_template(folder, settings),
    )


def _chat_template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (folder / CHAT_TEMPLATE).exists():
        return read(folder / CHAT_TEMPLATE).decode(errors="replace")
    template = settings.get("chat_template")
    if isinstance(template, list):
        template = next((each["template"] for each in template if each["name"] == "default"), None)
    return template if isinstance(template, str) else None


def _sentencepiece(file: Path) -> dict[int, Token]:
    """GGUF took its numbering of token types from this format."""
    pieces = ModelProto.FromString(read(file)).pieces
    if not pieces:
        raise ValueError("no pieces")
    return {index: Token(piece.piece, piece.score, TokenType(piece.type)) for index, piece in enumerate(pieces)}


def _exported_sentencepiece(model: dict[str, Any]) -> dict[int, Token]:
    """The export drops the scores. SentencePiece numbers its pieces from the best down, so the ids give their order."""

    def kind(text: str) -> TokenType:
        if text == model.get("unk_token"):
            return TokenType.UNKNOWN
        return TokenType.BYTE if re.fullmatch(r"<0x[0-9A-F]{2}>", text) else TokenType.NORMAL

    return {index: Token(text, -index, kind(text)) for text, index in model["vocab"].items()}
