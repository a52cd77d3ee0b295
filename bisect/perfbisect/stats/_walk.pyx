# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The part of the normal equations that a random walk absorbs, in time runs x programs."""

cdef double FLOOR = 1e-100  # keeps long decays out of the subnormal numbers, which are slow


def absorb(
    const Py_ssize_t[::1] programs,
    const double[::1] weights,
    const double[::1] pivots,
    const double[::1] factors,
    double[:, ::1] half,
):
    """Add H to `half`, where H + H' = X' W inverse(T) W X.

    X says which program each run is of, W holds the `weights`, and T is tridiagonal, given by the `pivots` and
    `factors` of LAPACK's dpttrf. Entry (i, j) of its inverse is entry (j, j) times the negated factors from i up to j,
    so one decaying sum for each program stands for all earlier runs.
    """
    cdef Py_ssize_t runs = programs.shape[0], count = half.shape[0], run, other, program
    cdef double[::1] inverse = pivots.copy()
    cdef double[::1] earlier = half[0].copy()
    cdef double scale, decay
    earlier[:] = 0
    with nogil:
        inverse[runs - 1] = 1 / pivots[runs - 1]
        for run in range(runs - 2, -1, -1):
            inverse[run] = 1 / pivots[run] + factors[run] * factors[run] * inverse[run + 1]
        for run in range(runs):
            program, scale = programs[run], weights[run] * inverse[run]
            decay = -factors[run] if run < runs - 1 else 0
            half[program, program] -= scale * weights[run] / 2
            earlier[program] += weights[run]
            for other in range(count):
                half[program, other] += scale * earlier[other]
                earlier[other] = earlier[other] * decay + FLOOR
