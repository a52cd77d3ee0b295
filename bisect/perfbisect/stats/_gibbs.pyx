# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""A collapsed Gibbs sampler for Gaussian steps whose prior variance is one of a few kinds.

Two steps change kind at once, so that a change can move from one gap to another without passing through a state
that has it twice or not at all.
"""

from libc.math cimport erfc, exp, sqrt
from libc.stdint cimport uint64_t

cdef enum:
    KINDS = 4
    WARM_UP = 6  # sweeps that are not counted

cdef double NEGLIGIBLE = 1e-5


cdef struct Option:  # the posterior of two steps, given a kind for each
    double weight
    double fit
    double mean[2]
    double variance[2]


def sample(
    double[::1] mean,
    double[:, ::1] covariance,
    Py_ssize_t[::1] kinds,
    const double[::1] variances,
    const double[:, ::1] odds,
    const double[::1] crowding,
    const double[::1] cuts,
    int sweeps,
    double[:, ::1] moments,
):
    """Add to the rows of `moments` each step's mean, mean square, and probability of lying below each of `cuts`.

    `mean` and `covariance` are the posterior given `kinds`; all three are overwritten. `odds[step, kind]` is the
    prior, multiplied by `crowding[n]` for a kind other than 0 when n other steps have one. The generator's seed is
    fixed, so the result is a function of the arguments.
    """
    cdef Py_ssize_t count = mean.shape[0], i, j, chosen, sweep
    cdef uint64_t state = 1
    cdef Option options[KINDS * KINDS]
    cdef double[::1] column = mean.copy()
    cdef double[::1] visits = mean.copy()
    cdef double left
    visits[:] = 0
    with nogil:
        for sweep in range(WARM_UP + sweeps):
            for i in range(count):
                j = (i + 1) % count
                if sweep % 3 == 2:
                    j = (j + <Py_ssize_t>(uniform(&state) * (count - 1))) % count
                weigh(mean, covariance, kinds, variances, odds, crowding, i, j, options)
                if sweep >= WARM_UP:
                    tally(options, 0, cuts, moments, i)
                    tally(options, 1, cuts, moments, j)
                    visits[i] += 1
                    visits[j] += 1
                chosen = 0
                left = uniform(&state) - options[0].weight
                while left > 0 and chosen < KINDS * KINDS - 1:
                    chosen += 1
                    left -= options[chosen].weight
                switch_kind(mean, covariance, kinds, variances, i, chosen // KINDS, column)
                switch_kind(mean, covariance, kinds, variances, j, chosen % KINDS, column)
        for i in range(moments.shape[0]):
            for j in range(count):
                moments[i, j] /= visits[j]


cdef inline double uniform(uint64_t* state) noexcept nogil:
    """Knuth's MMIX generator."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return (state[0] >> 11) / 9007199254740992.0


cdef inline void weigh(
    double[::1] mean,
    double[:, ::1] covariance,
    Py_ssize_t[::1] kinds,
    const double[::1] variances,
    const double[:, ::1] odds,
    const double[::1] crowding,
    Py_ssize_t i,
    Py_ssize_t j,
    Option* options,
) noexcept nogil:
    """Fill `options` for steps i and j, all others keeping their kinds."""
    cdef double shared = covariance[max(i, j), min(i, j)]
    cdef double scale = 1 / (covariance[i, i] * covariance[j, j] - shared * shared)
    cdef double ii = covariance[j, j] * scale, jj = covariance[i, i] * scale, ij = -shared * scale
    cdef double pull_i = ii * mean[i] + ij * mean[j], pull_j = ij * mean[i] + jj * mean[j]
    cdef double with_i, with_j, best = 0, total = 0
    cdef Py_ssize_t a, b, others = 0
    cdef Option* option
    for a in range(kinds.shape[0]):
        others += kinds[a] > 0 and a != i and a != j
    ii -= 1 / variances[kinds[i]]
    jj -= 1 / variances[kinds[j]]
    for a in range(KINDS):
        with_i = ii + 1 / variances[a]
        for b in range(KINDS):
            with_j = jj + 1 / variances[b]
            option = &options[a * KINDS + b]
            scale = 1 / (with_i * with_j - ij * ij)
            option.variance[0] = with_j * scale
            option.variance[1] = with_i * scale
            option.mean[0] = (with_j * pull_i - ij * pull_j) * scale
            option.mean[1] = (with_i * pull_j - ij * pull_i) * scale
            option.fit = (option.mean[0] * pull_i + option.mean[1] * pull_j) / 2
            option.weight = odds[i, a] * odds[j, b] * sqrt(scale / (variances[a] * variances[b]))
            option.weight *= (crowding[others] if a else 1) * (crowding[others + (a > 0)] if b else 1)
            best = max(best, option.fit)
    for a in range(KINDS * KINDS):
        options[a].weight *= exp(max(options[a].fit - best, -100.0))
        total += options[a].weight
    for a in range(KINDS * KINDS):
        options[a].weight /= total


cdef inline void tally(
    const Option* options, int which, const double[::1] cuts, double[:, ::1] moments, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t k, cut
    cdef double weight, mean, variance, scale
    for k in range(KINDS * KINDS):
        weight, mean, variance = options[k].weight, options[k].mean[which], options[k].variance[which]
        moments[0, step] += weight * mean
        moments[1, step] += weight * (variance + mean * mean)
        if weight > NEGLIGIBLE:
            scale = 1 / sqrt(2 * variance)
            for cut in range(cuts.shape[0]):
                moments[2 + cut, step] += weight * upper_tail((mean - cuts[cut]) * scale)


cdef inline double upper_tail(double x) noexcept nogil:
    return 0 if x > 2.5 else 1 if x < -2.5 else erfc(x) / 2  # most calls lie that far out


cdef inline void switch_kind(
    double[::1] mean,
    double[:, ::1] covariance,
    Py_ssize_t[::1] kinds,
    const double[::1] variances,
    Py_ssize_t step,
    Py_ssize_t kind,
    double[::1] column,
) noexcept nogil:
    """Update the posterior for a new prior variance of one step (Sherman and Morrison), in the lower triangle."""
    if kind == kinds[step]:
        return
    cdef Py_ssize_t count = mean.shape[0], a, b
    cdef double added = 1 / variances[kind] - 1 / variances[kinds[step]]
    cdef double gain = added / (1 + added * covariance[step, step]), pivot = mean[step], scale
    kinds[step] = kind
    for a in range(count):
        column[a] = covariance[max(step, a), min(step, a)]
    for a in range(count):
        mean[a] -= gain * column[a] * pivot
        scale = gain * column[a]
        for b in range(a + 1):
            covariance[a, b] -= scale * column[b]
