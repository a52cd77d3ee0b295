"""Text to tokens and back, from the vocabulary in a GGUF file: SentencePiece's BPE, or byte-level BPE."""

import heapq
import re
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TypeVar

import numpy as np

from perfbisect_engine import bounds
from perfbisect_engine.context import check_tokens
from perfbisect_engine.weights import splitting
from perfbisect_engine.weights.files import WeightsError
from perfbisect_engine.weights.reader import Header

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)  # GGUF's types of token
_TURN_ENDS = (b"<|im_end|>", b"<|eot_id|>", b"<|eom_id|>", b"<|endoftext|>", b"<|end_of_text|>")
"""Chat models stop with these, though a file can name only one as its end token."""

T = TypeVar("T")


def load_tokenizer(header: Header, vocabulary_size: int) -> "Tokenizer":
    kinds: dict[str, Callable[[Header, int], Tokenizer]] = {"llama": SentencePiece, "gpt2": ByteLevel}
    if (kind := header.get("tokenizer.ggml.model", str)) not in kinds:
        raise WeightsError(
            f"{header.file} has a tokenizer of type {kind!r}, which is not supported. Use another model."
        )
    return kinds[kind](header, vocabulary_size)


class Tokenizer(ABC):
    _prefix = ""
    """What encoding puts before a text."""

    def __init__(self, header: Header, vocabulary_size: int, adds_bos: bool, bos: int, eos: int) -> None:
        """The last three apply where the file does not say. An id of -1 means that there is no such token."""
        self._header, self._size = header, vocabulary_size
        self._texts = self._per_token("tokens", header.items("tokenizer.ggml.tokens", bytes))
        self._types = self._per_token(
            "token_type", header.items("tokenizer.ggml.token_type", int) or self._all(_NORMAL)
        )
        self._ids = _Index(self._texts)
        bos, eos, eot = (self._special(name, usual) for name, usual in (("bos", bos), ("eos", eos), ("eot", -1)))
        self.start = [bos] if header.get("tokenizer.ggml.add_bos_token", bool, adds_bos) and bos >= 0 else []
        """What the model expects before any text."""
        self.ends = {eos, eot, *map(self._ids.find, _TURN_ENDS)} - {-1}
        """The tokens with which the model ends its text."""

    def encode(self, text: str, start: bool = True, special: bool = True) -> list[int]:
        """With `special`, the text of a control token such as <|im_start|> becomes that token."""
        tokens = list(self.start) if start else []
        markers = self._all_markers if special else self._user_markers
        for index, part in enumerate(markers.split(_bytes(text))):
            if index % 2:
                tokens.append(self._ids.find(part))
            elif part:
                tokens += self._encode_plain(_text(part))
        return tokens

    def fewest_tokens(self, text: str) -> int:
        """A bound that takes no time, where encoding takes seconds for each megabyte."""
        return len(text) // max(1, *map(len, self._texts))

    def decode(self, tokens: Iterable[int], continues: bool = False) -> str:
        """Drops the space that SentencePiece puts before a text, unless this `continues` another."""
        text = b"".join(map(self.piece, tokens)).decode(errors="replace")
        return text if continues else text.removeprefix(self._prefix)

    def piece(self, token: int) -> bytes:
        """Perhaps only a part of a character, and nothing for a control token."""
        check_tokens([token], self._size)
        if self._types[token] in (_UNKNOWN, _CONTROL, _UNUSED):
            return b""
        return self._texts[token] if self._types[token] == _USER_DEFINED else self._plain_piece(token)

    @abstractmethod
    def _encode_plain(self, text: str) -> Iterator[int]: ...

    @abstractmethod
    def _plain_piece(self, token: int) -> bytes: ...

    @cached_property
    def _all_markers(self) -> re.Pattern[bytes]:
        return self._markers({_UNKNOWN, _CONTROL, _USER_DEFINED})

    @cached_property
    def _user_markers(self) -> re.Pattern[bytes]:
        return self._markers({_USER_DEFINED})

    def _markers(self, types: set[int]) -> re.Pattern[bytes]:
        texts = [text for text, kind in zip(self._texts, self._types, strict=True) if kind in types and text]
        if sum(map(len, texts)) > bounds.MARKER_BYTES:
            raise WeightsError(f"The special tokens take over {bounds.MARKER_BYTES >> 20} MiB. Use another model.")
        return re.compile(b"(%s)" % (b"|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or b"(?!)"))

    def _special(self, name: str, usual: int) -> int:
        token = self._header.get(f"tokenizer.ggml.{name}_token_id", int, usual)
        return token if 0 <= token < self._size else -1

    def _all(self, value: T) -> list[T]:
        return [value] * self._size

    def _per_token(self, name: str, values: list[T]) -> list[T]:
        if len(values) != self._size:
            raise self._header.unusable(f"tokenizer.ggml.{name}")
        return values


class SentencePiece(Tokenizer):
    """Merges the neighbours that form the piece with the best score. What is no piece is spelt out in bytes."""

    _SPACE = "▁"
    _BYTE_PIECE = re.compile(rb"<0x([0-9A-F]{2})>")

    def __init__(self, header: Header, vocabulary_size: int) -> None:
        super().__init__(header, vocabulary_size, adds_bos=True, bos=1, eos=2)
        self._scores = self._per_token("scores", header.items("tokenizer.ggml.scores", float) or self._all(0.0))
        self._prefix = " " * header.get("tokenizer.ggml.add_space_prefix", bool, True)
        self._unknown = max(0, self._special("unknown", 0))

    def _encode_plain(self, text: str) -> Iterator[int]:
        for piece in _merge(map(_bytes, (self._prefix + text).replace(" ", self._SPACE)), self._rank):
            token = self._ids.find(piece)
            spelt = [token] if token >= 0 else [self._ids.find(b"<0x%02X>" % byte) for byte in piece]
            yield from (self._unknown if each < 0 else each for each in spelt)

    def _rank(self, left: bytes, right: bytes) -> float | None:
        token = self._ids.find(left + right)
        return None if token < 0 else -self._scores[token]

    def _plain_piece(self, token: int) -> bytes:
        if self._types[token] == _BYTE and (byte := self._BYTE_PIECE.fullmatch(self._texts[token])):
            return bytes([int(byte[1], 16)])
        return self._texts[token].replace(self._SPACE.encode(), b" ")


class ByteLevel(Tokenizer):
    """Cuts text into words, spells each in an alphabet of 256 visible characters, and merges those by a ranked list."""

    def __init__(self, header: Header, vocabulary_size: int) -> None:
        import regex  # unlike re, it knows Unicode's categories

        name = header.get("tokenizer.ggml.pre", str, "default")
        if (name := splitting.ALIASES.get(name, name)) not in splitting.PATTERNS:
            raise WeightsError(f"{header.file} splits text as {name!r}, which is not supported. Use another model.")
        self._whole_words = name in splitting.WHOLE_WORDS
        super().__init__(header, vocabulary_size, adds_bos=self._whole_words, bos=-1, eos=-1)
        self._splitters = [regex.compile(f"({pattern})") for pattern in splitting.PATTERNS[name]]
        self._merges = _Index(header.items("tokenizer.ggml.merges", bytes))
        hidden = [byte for byte in range(256) if not chr(byte).isprintable() or byte == ord(" ")]
        letters = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
        self._letters = [letter.encode() for letter in letters]
        # To text that `_bytes` turns into the byte, which for one over 127 is a surrogate.
        self._unspell = {ord(letter): _text(bytes([byte])) for byte, letter in enumerate(letters)}

    def _encode_plain(self, text: str) -> Iterator[int]:
        words = [text]
        for splitter in self._splitters:
            words = [part for word in words for part in splitter.split(word) if part]
        known = {word: self._encode_word(word) for word in set(words)}
        return (token for word in words for token in known[word])

    def _encode_word(self, word: str) -> list[int]:
        letters = [self._letters[byte] for byte in _bytes(word)]
        if self._whole_words and (token := self._ids.find(b"".join(letters))) >= 0:
            return [token]
        tokens = map(self._ids.find, _merge(letters, self._rank))
        return [token for token in tokens if token >= 0]  # some vocabularies lack rare bytes

    def _rank(self, left: bytes, right: bytes) -> float | None:
        rank = self._merges.find(left + b" " + right)
        return None if rank < 0 else rank

    def _plain_piece(self, token: int) -> bytes:
        return _bytes(_text(self._texts[token]).translate(self._unspell))


class _Index:
    """Finds texts by their 64-bit hashes. Dictionaries would take an eighth as much memory as a small model does."""

    def __init__(self, texts: list[bytes]) -> None:
        hashes = np.fromiter(map(hash, texts), np.int64, len(texts))
        order = hashes.argsort(kind="stable").astype(np.int64)
        self._hashes, self._places = array("q", hashes[order].tobytes()), array("q", order.tobytes())

    def find(self, text: bytes) -> int:
        """Its first place in the list, or -1."""
        at = bisect_left(self._hashes, key := hash(text))
        return self._places[at] if at < len(self._hashes) and self._hashes[at] == key else -1


def _merge(symbols: Iterable[bytes], rank: Callable[[bytes, bytes], float | None]) -> list[bytes]:
    """Join neighbours until none have a rank: the lowest rank first, and of equals the leftmost."""
    pieces = list(symbols)  # one that has been joined to its left neighbour is left empty
    before, after = list(range(-1, len(pieces) - 1)), list(range(1, len(pieces) + 1))
    queue: list[tuple[float, int, int, int]] = []

    def offer(left: int, right: int) -> None:
        if left >= 0 and right < len(pieces) and (order := rank(pieces[left], pieces[right])) is not None:
            heapq.heappush(queue, (order, left, right, len(pieces[left]) + len(pieces[right])))

    for index in range(len(pieces) - 1):
        offer(index, index + 1)
    while queue:
        _, left, right, length = heapq.heappop(queue)
        if pieces[left] and pieces[right] and len(pieces[left]) + len(pieces[right]) == length:
            pieces[left], pieces[right], after[left] = pieces[left] + pieces[right], b"", after[right]
            if after[left] < len(pieces):
                before[after[left]] = left
            offer(before[left], left)
            offer(left, after[left])
    return [piece for piece in pieces if piece]


def _bytes(text: str) -> bytes:
    """Bytes that were not UTF-8, as in a command line, come back as they were."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
