from perfbisect.lab.history import Repository
from perfbisect.lab.prior import Prior

CODE = "void hot(void) {\n    one();\n}\n\n\nvoid cold(void) {\n    two();\n}\n"


def test_commits_are_ranked_by_inputs_and_then_by_the_profile(repo):
    line = [repo.commit(**{"a.c": CODE, "b.c": "x", "gpu.cu": "x"})]
    line += [repo.edit("gpu.cu", "x", "y"), repo.edit("b.c", "x", "y")]
    line += [repo.edit("a.c", "two", "four"), repo.edit("a.c", "one", "three")]
    prior = Prior(Repository(repo.path), line, {"a.c", "b.c"})
    weights = prior.by_inputs(inputs_complete=True, converts=False)
    assert 0 < weights[1] < weights[2] / 100
    assert weights[2] == weights[3] == weights[4]
    assert prior.by_inputs(inputs_complete=False, converts=False)[1] == weights[2]

    symbol = "void (anonymous namespace)::hot<float, 8>(int) [clone .isra.0]"
    profiled = prior.with_profiles(weights, {symbol: 1, "cold": 1}, {symbol: 2, "cold": 1, "memcpy": 1})
    assert 0 < profiled[1] < profiled[2] < profiled[3] < profiled[4]
    assert list(prior.with_profiles(weights, {"memcpy": 1}, {"memcpy": 2})) == list(weights)
