"""The whole forward pass against its twin, and what must not change its results."""

import math

import numpy as np
import pytest

from engine import twin
from perfbisect_engine import EngineError, blas
from perfbisect_engine.context import Context
from perfbisect_engine.model import Model
from perfbisect_engine.perplexity import estimates
from perfbisect_engine.rope import Rope, frequencies
from perfbisect_engine.threads import Pool

TOKENS = np.random.default_rng(0).integers(0, 531, 45).tolist()
LLAMA3 = {"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}


def context(file, isa=None, threads=2, size=64, blas="off", **options) -> Context:
    pool = Pool([None] * threads)
    return Context(Model(file, pool, isa), pool, size, blas=blas, **options)


def relative_error(found, expected) -> float:
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"model_type": "qwen2", "tie_word_embeddings": True},
        {"model_type": "mistral", "head_dim": 40, "num_key_value_heads": 1},
        {"hidden_size": 54, "intermediate_size": 71, "num_attention_heads": 3, "num_key_value_heads": 3},
        {"attention_bias": True, "mlp_bias": True, "num_hidden_layers": 1},
        {"rope_scaling": {"type": "linear", "factor": 4.0}},
        {"rope_scaling": {"rope_type": "llama3", **LLAMA3}},
    ],
    ids=lambda config: "-".join(config) or "plain",
)
def test_architectures(tiny, isa, config):
    file = tiny(**config)
    assert relative_error(context(file, isa).evaluate_each(TOKENS), twin.forward(file, TOKENS)) < 2e-4


@pytest.mark.parametrize(("quant", "error"), [("F16", 2e-4), ("BF16", 2e-4), ("Q8_0", 0.03), ("Q4_0", 0.03)])
def test_types_and_their_mixture(tiny, isa, quant, error):
    file = tiny(quant, intermediate_size=80)  # which leaves the down matrices F16
    assert relative_error(context(file, isa).evaluate_each(TOKENS), twin.forward(file, TOKENS)) < error


def test_blas_takes_over_at_its_threshold(tiny, isa):
    file, few = tiny("Q4_0"), TOKENS[: blas.FEWEST_TOKENS - 1]
    assert relative_error(context(file, isa, blas="on").evaluate_each(TOKENS), twin.forward(file, TOKENS)) < 2e-4
    assert (context(file, isa, blas="on").evaluate(few) == context(file, isa).evaluate(few)).all()
    assert context(file, isa, blas="auto").uses_blas == (isa in ("portable", "scalar"))


@pytest.mark.parametrize("quant", ["F16", "Q4_0"])
def test_batches_and_threads_change_no_bit(tiny, isa, quant):
    expected = context(tiny(quant), isa, threads=1).evaluate_each(TOKENS)[-1]
    for threads, batch in [(1, 1), (2, 7), (3, 17), (5, 512)]:
        assert (context(tiny(quant), isa, threads, batch=batch).evaluate(TOKENS) == expected).all()


@pytest.mark.parametrize("quant", ["F32", "F16", "Q4_0"])
@pytest.mark.parametrize("blas", ["off", "on"])
def test_weights_read_from_the_file_change_no_bit(tiny, isa, quant, blas):
    file = tiny(quant, intermediate_size=80)
    unloaded = Context(Model(file, None, isa), Pool([None] * 3), 64, blas=blas)
    assert (unloaded.evaluate(TOKENS) == context(file, isa, blas=blas).evaluate(TOKENS)).all()
    assert not unloaded.model.is_loaded


def test_sequences_of_different_lengths_advance_together(tiny, isa):
    texts = [TOKENS[:3], TOKENS[5:45], TOKENS * 13]
    together = context(tiny(), isa, size=600, sequences=3)
    for sequence, text in enumerate(texts):
        together.evaluate(text[:-2], sequence)
    together.advance([text[-2] for text in texts])
    found = together.advance([text[-1] for text in texts])
    assert relative_error(found, [twin.forward(tiny(), text)[-1] for text in texts]) < 2e-4


def test_perplexity_scores_the_second_half_of_each_chunk(tiny):
    losses = []
    for chunk in (TOKENS[:20], TOKENS[20:40]):
        logits = twin.forward(tiny(), [1, *chunk[1:]])[10:-1]
        losses += list(np.logaddexp.reduce(logits, axis=1) - logits[range(9), chunk[11:]])
    found = list(estimates(context(tiny(), size=20, batch=4), TOKENS, [1], None))
    assert [each.perplexity for each in found] == pytest.approx(np.exp([np.mean(losses[:9]), np.mean(losses)]), 1e-3)


def test_yarn_keeps_fast_pairs_and_stretches_slow_ones():
    turns = Rope(10000, True, "yarn", 4, 2048, 1).turns(64, 2, None)[1]
    stretch = frequencies(10000, 64) / np.arctan2(turns[32:], turns[:32])
    assert stretch[:9] == pytest.approx(1)
    assert stretch[21:] == pytest.approx(4)
    assert (np.diff(stretch[8:22]) > 0).all()
    assert np.hypot(turns[32:], turns[:32]) == pytest.approx(1 + 0.1 * math.log(4))


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([], "nothing to evaluate"),
        ([1] * 65, "65 tokens do not fit in the context of 64"),
        *(([1, token], "no token") for token in (531, -1, 2**70, 1.5, "a", None)),
    ],
)
def test_bad_tokens_are_refused_and_change_nothing(tiny, tokens, message):
    with pytest.raises(EngineError, match=message):
        (state := context(tiny())).evaluate(tokens)
    assert state.evaluated == [[]]
