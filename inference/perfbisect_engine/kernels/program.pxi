# Running a list of steps over a batch of tokens, on every worker at once.

cdef enum:
    BLOCK = 32  # values that share a scale, in weights and in activations
    VECTORS = BLOCK // LANES
    QUADS = BLOCK // 4  # a lane multiplies four bytes at a time
    PANELS = 2  # vectors of rows that share each activation loaded
    STRIP = PANELS * LANES  # rows that are stored interleaved
    CHUNK = 128  # tokens whose activations stay in the second-level cache while the weights go by
    LINE = 64  # bytes in a cache line
    FEW_TOKENS = 16  # up to here a step waits for memory, not for arithmetic

CHUNK_TOKENS = CHUNK

ctypedef void (*Sgemm)(
    char*, char*, int*, int*, int*, float*, float*, int*, float*, int*, float*, float*, int*
) noexcept nogil

cdef struct Rows:
    float* first
    Py_ssize_t stride  # in floats

cdef struct Pass:
    int count  # of tokens
    int run  # consecutive tokens that belong to one sequence; the next run belongs to the next sequence
    int first_sequence
    const int32_t* tokens
    const int32_t* positions
    Rows scratch  # a row for each worker
    Sgemm sgemm  # if not NULL, it does the matrix products
    bint from_file  # whether the weights have yet to be loaded
    unsigned* failed_reads
    PyObject** steps
    int step_count


cdef Rows rows_of(array) except *:
    """The address of a NumPy array, which the caller keeps alive. None has the address NULL."""
    cdef Py_buffer view
    cdef Rows rows = Rows(NULL, 0)
    if array is not None:
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        rows = Rows(<float*>view.buf, view.strides[0] // sizeof(float))
        PyBuffer_Release(&view)
    return rows


cdef inline float* row(Rows rows, Py_ssize_t index) noexcept nogil:
    return rows.first + index * rows.stride


cdef inline int parts(int amount, int size) noexcept nogil:
    """How many parts of `size` it takes to cover `amount`."""
    return (amount + size - 1) // size


cdef class Step:
    """Unless it overrides `work`, a step shares out the tokens and does `token` for each."""

    cdef object arrays
    cdef readonly Py_ssize_t scratch  # floats that each worker needs

    cdef void work(self, Worker* worker, const Pass* batch) noexcept nogil:
        self.each_token(worker, batch)

    cdef bint announce(self, Worker* worker, const Pass* batch) noexcept nogil:
        """Tell the worker which weights it will read first. False if the step reads none."""
        return False

    cdef bint is_private(self, const Pass* batch) noexcept nogil:
        """Whether each worker makes all the results for itself, so that none has to wait for the others."""
        return False

    @cython.final
    cdef void each_token(self, Worker* worker, const Pass* batch) noexcept nogil:
        cdef int token
        cdef int first = boundary(batch.count, worker.index, worker.count)
        for token in range(first, boundary(batch.count, worker.index + 1, worker.count)):
            self.token(token, batch, row(batch.scratch, worker.index))

    cdef void token(self, int token, const Pass* batch, float* scratch) noexcept nogil:
        pass


cdef void run_steps(Worker* worker, void* argument) noexcept nogil:
    cdef const Pass* batch = <Pass*>argument
    cdef int index, announced = 0
    for index in range(batch.step_count):
        if announced <= index:
            announced = index + 1
            while announced < batch.step_count and not (<Step>batch.steps[announced]).announce(worker, batch):
                announced += 1
        (<Step>batch.steps[index]).work(worker, batch)
        if index + 1 < batch.step_count and not (<Step>batch.steps[index]).is_private(batch):
            barrier(worker)


cdef class Program:
    cdef tuple steps
    cdef PyObject** addresses

    def __init__(self, steps):
        self.steps = tuple(steps)
        self.addresses = <PyObject**>malloc(len(self.steps) * sizeof(PyObject*))
        if self.addresses == NULL:
            raise MemoryError
        for index in range(len(self.steps)):
            self.addresses[index] = PyTuple_GET_ITEM(self.steps, index)

    def __dealloc__(self):
        free(self.addresses)

    def run(
        self, Team team, scratch, tokens=(), positions=None, int run=1, int sequence=0, sgemm=None, bint from_file=False
    ):
        """Returns False if the file of the weights could not be read."""
        cdef unsigned failed_reads = 0
        cdef Pass batch = Pass(
            len(tokens), run, sequence, <int32_t*>rows_of(tokens if len(tokens) else None).first,
            <int32_t*>rows_of(positions).first, rows_of(scratch), NULL, from_file, &failed_reads, self.addresses,
            len(self.steps),
        )
        if sgemm is not None:
            batch.sgemm = <Sgemm>PyCapsule_GetPointer(sgemm, PyCapsule_GetName(sgemm))
        with nogil:
            team.run(run_steps, &batch)
        return not failed_reads
