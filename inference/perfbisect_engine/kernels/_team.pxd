cimport cython


cdef struct Worker:
    int index
    int count  # of the workers in its team
    void* shared  # opaque, so that a change to the barrier recompiles no kernel
    const char* upcoming  # memory that it will read soon, and prefetches while it waits
    const char* upcoming_end

ctypedef void (*Job)(Worker* worker, void* argument) noexcept nogil

cdef class Team:
    cdef void* shared
    cdef readonly int size
    cdef void run(self, Job job, void* argument) noexcept nogil

cdef void barrier(Worker* worker) noexcept nogil
cdef int next_piece(Worker* worker, int pieces) noexcept nogil


@cython.cdivision(True)
cdef inline int boundary(int amount, int part, int count) noexcept nogil:
    """Where `part` begins, when `amount` is cut into `count` nearly equal parts."""
    return <long long>amount * part // count
