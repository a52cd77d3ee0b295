import os

import pytest

from engine import twin
from perfbisect_engine import Engine, EngineError, Sampler, kernels


def test_greedy_generation_follows_the_twin(tiny):
    tokens = [1, 300, 301]
    tokens += Engine(tiny()).generate_tokens(tokens, 20, Sampler(0))
    assert tokens[3:] == twin.forward(tiny(), tokens)[2:-1].argmax(axis=1).tolist()


def test_a_seed_repeats_the_text(tiny):
    engine = Engine(tiny())
    texts = ["".join(engine.generate("hello", 20, Sampler(seed=seed))) for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]


def test_streamed_text_is_the_decoded_tokens(tiny):
    engine = Engine(tiny())
    tokens = list(engine.generate_tokens("hello", 200, Sampler(seed=1), ignore_eos=True))
    assert "".join(engine.generate("hello", 200, Sampler(seed=1), ignore_eos=True)) == engine.tokenizer.decode(
        tokens, continues=True
    )


def test_an_evaluated_prefix_is_reused(tiny):
    engine, first = Engine(tiny()), list(range(30))
    for tokens, new in [(first, 30), ([*first, 7, 8], 2), ([*first[:10], 99, 11], 2), (first[:5], 1), ([9], 1)]:
        before = engine.timings.prompt.tokens
        assert (engine.logits(tokens) == Engine(tiny()).logits(tokens)).all()
        assert engine.timings.prompt.tokens - before == new


def test_a_lazy_engine_loads_after_a_short_prompt_and_before_a_long_one(tiny):
    short, long = Engine(tiny(), lazy=True), Engine(tiny(), lazy=True)
    tokens = short.generate_tokens([1] * 128, 5, Sampler(0))
    found = [next(tokens)]
    assert not short.model.is_loaded
    assert [*found, *tokens] == list(Engine(tiny()).generate_tokens([1] * 128, 5, Sampler(0)))
    long.logits([1] * 129)
    assert short.model.is_loaded
    assert long.model.is_loaded


@pytest.mark.parametrize("tokens", [1, 200])
@pytest.mark.parametrize("kept", [0, 1])
def test_a_file_that_changes_under_a_lazy_engine(tiny, tmp_path, tokens, kept):
    (file := tmp_path / "model.gguf").write_bytes(tiny().read_bytes())
    os.utime(file, (0, 0))
    engine = Engine(file, lazy=True)
    file.write_bytes(bytes(kept * file.stat().st_size))
    with pytest.raises(EngineError, match="has changed"):
        engine.logits([1] * tokens)


def test_two_generations_can_take_turns(tiny):
    engine = Engine(tiny())
    alone = [list(engine.generate_tokens(prompt, 8, Sampler(0))) for prompt in ("hello", "the a")]
    turns = zip(*(engine.generate_tokens(prompt, 8, Sampler(0)) for prompt in ("hello", "the a")), strict=True)
    assert [list(each) for each in zip(*turns, strict=True)] == alone


def test_generation_stops_at_an_end_token_or_a_full_context(tiny):
    engine = Engine(tiny(), context=10)
    tokens = list(engine.generate_tokens([1, 5, 6], sampler=Sampler(0)))
    assert len(tokens) == 8
    engine.tokenizer.ends = {tokens[0]}
    assert list(engine.generate_tokens([1, 5, 6], sampler=Sampler(0))) == tokens[:1]
    assert tokens[0] not in list(engine.generate_tokens([1, 5, 6], sampler=Sampler(0), ignore_eos=True))


def test_the_environment_forces_an_instruction_set(tiny, isa, monkeypatch):
    monkeypatch.setenv(kernels.ISA_VARIABLE, isa)
    assert f"ISA = {isa} " in Engine(tiny()).system_info


@pytest.mark.parametrize(
    "options",
    [{"threads": 0}, {"context": -1}, {"batch": 0}, {"isa": "mmx"}, {"blas": "x"}, {"numa": "x"}, {"cpus": [8000]}],
    ids=str,
)
def test_bad_options(tiny, options):
    with pytest.raises(EngineError):
        Engine(tiny(), **options)


@pytest.mark.parametrize("arguments", [(None,), (b"hi",), (7,), ("a", 2.5), ("a", -1)], ids=str)
def test_bad_prompts_and_limits(tiny, arguments):
    with pytest.raises(EngineError, match="must be"):
        Engine(tiny()).generate(*arguments)


def test_ubatch_caps_the_batch(tiny):
    choices = ({"batch": 2048}, {"ubatch": 600}, {"batch": 8})
    assert [Engine(tiny(), **each).context.batch for each in choices] == [512, 600, 8]
