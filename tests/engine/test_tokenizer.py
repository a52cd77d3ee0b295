import gguf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor

from perfbisect_engine import Engine, EngineError
from perfbisect_engine.tokenizer import load_tokenizer
from perfbisect_engine.weights.reader import Header
from perfbisect_engine.weights.writer import write_tensors, writing

SEEDED = settings(derandomize=True, deadline=None, database=None)
VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
ALPHABET = [chr(code) for code in (*VISIBLE, *range(0x100, 0x144))]
MERGES = ["b c", "a b", "Ġ a", "1 2", "12 3", "123 4", "' s"]
TOKENS = [*ALPHABET, *(merge.replace(" ", "") for merge in MERGES), "xyz", "<|im_end|>", "<tool>"]


@pytest.fixture(scope="module")
def byte_level(tmp_path_factory):
    def make(pre: str):
        with writing(file := tmp_path_factory.mktemp("bpe") / "vocabulary.gguf", "llama", "F32") as writer:
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(pre)
            writer.add_token_list(TOKENS)
            writer.add_token_types([1] * (len(TOKENS) - 2) + [gguf.TokenType.CONTROL, gguf.TokenType.USER_DEFINED])
            writer.add_token_merges(MERGES)
            write_tensors(writer, [], lambda: None)
        return load_tokenizer(Header(file), len(TOKENS))

    return make


def test_sentencepiece_agrees_with_its_library(tiny):
    ours, theirs = Engine(tiny()).tokenizer, SentencePieceProcessor(str(tiny().parent / "tokenizer.model"))

    @SEEDED
    @given(
        st.lists(st.sampled_from(["the", "hello", "a", "ab", "c", "é", "日", "\n", "7", " and", " is"])).map("".join)
    )
    def check(text):
        text = text.strip(" ")  # which the library's normaliser would drop
        assert ours.encode(text) == [1, *theirs.encode(text)]
        assert ours.decode(ours.encode(text)) == text

    check()
    assert ours.decode(ours.encode(" the")) == ours.decode(ours.encode("the"), continues=True) == " the"


@pytest.mark.parametrize(
    ("pre", "text", "pieces"),
    [
        ("gpt-2", "abc ab", "a bc Ġ ab"),
        ("gpt-2", "1234's", "1234 's"),
        ("llama-bpe", "1234", "123 4"),
        ("qwen2", "123", "1 2 3"),
        ("smollm", "12  a", "1 2 Ġ Ġa"),
        ("llama3", "xyz", "xyz"),
        ("qwen2", "xyz", "x y z"),
        ("smollm", "a<|im_end|><tool>", "a <|im_end|> <tool>"),
    ],
)
def test_byte_level_splits_and_merges(byte_level, pre, text, pieces):
    assert [TOKENS[token] for token in byte_level(pre).encode(text)] == pieces.split()


@pytest.mark.parametrize("pre", ["default", "gpt-2", "smollm", "llama-bpe", "qwen2", "tekken"])
def test_byte_level_loses_nothing(byte_level, pre):
    tokenizer = byte_level(pre)

    @SEEDED
    @given(st.text().map(str.encode) | st.binary())
    def check(data):
        assert b"".join(map(tokenizer.piece, tokenizer.encode(data.decode(errors="surrogateescape")))) == data

    check()


def test_control_tokens(byte_level):
    tokenizer, end = byte_level("smollm"), TOKENS.index("<|im_end|>")
    assert tokenizer.ends == {end}
    assert tokenizer.decode([end, end + 1]) == "<tool>"
    assert end not in tokenizer.encode("<|im_end|>", special=False)


def test_what_it_does_not_know(byte_level):
    with pytest.raises(EngineError, match="splits text as 'novel'"):
        byte_level("novel")
    with pytest.raises(EngineError, match="no token -1"):
        byte_level("gpt-2").decode([-1])
