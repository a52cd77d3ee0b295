# Loops that do nothing but arithmetic, or nothing but read. Timed, they give this machine's limits.
# Each leaves its result in the scratch row, so that the compiler has to compute it.

cdef enum:
    CHAINS = 12  # independent sums: enough to fill the pipelines, and few enough for 16 registers


@cython.final
cdef class Calculate(Step):
    """Each worker does `multiply_adds`, of bytes or of floats."""

    cdef bint quantised
    cdef int rounds
    cdef readonly long long multiply_adds

    def __init__(self, bint quantised, int rounds):
        self.quantised, self.rounds, self.scratch = quantised, rounds, CHAINS * LANES
        self.multiply_adds = <long long>rounds * CHAINS * LANES * (4 if quantised else 1)

    cdef void work(self, Worker* worker, const Pass* batch) noexcept nogil:
        cdef float* scratch = row(batch.scratch, worker.index)
        cdef vf totals[CHAINS]
        cdef vi sums[CHAINS]
        cdef vf x = load_floats(scratch)
        cdef int _round, chain
        if self.quantised:
            for chain in range(CHAINS):
                sums[chain] = load_ints(scratch + chain * LANES)
            for _round in range(self.rounds):
                for chain in range(CHAINS):
                    sums[chain] = dot_narrow(sums[chain], as_ints(x), sums[chain])  # nothing can be hoisted
            for chain in range(CHAINS):
                store_floats(scratch + chain * LANES, as_floats(sums[chain]))
        else:
            for chain in range(CHAINS):
                totals[chain] = load_floats(scratch + chain * LANES)
            for _round in range(self.rounds):
                for chain in range(CHAINS):
                    totals[chain] = multiply_add(totals[chain], x, x)
            for chain in range(CHAINS):
                store_floats(scratch + chain * LANES, totals[chain])


@cython.final
cdef class Read(Step):
    """The workers read `array` once between them."""

    cdef const uint8_t* data
    cdef Py_ssize_t lines

    def __init__(self, array):
        self.arrays, self.scratch = array, LANES
        self.data, self.lines = <uint8_t*>rows_of(array).first, array.nbytes // LINE

    cdef void work(self, Worker* worker, const Pass* batch) noexcept nogil:
        cdef Py_ssize_t line, share = self.lines // worker.count
        cdef vi seen = ints(0)
        cdef int v
        for line in range(worker.index * share, (worker.index + 1) * share):
            prefetch(self.data + line * LINE + AHEAD)
            for v in range(LINE // sizeof(vi)):
                seen |= load_ints(self.data + line * LINE + v * sizeof(vi))
        store_floats(row(batch.scratch, worker.index), as_floats(seen))
