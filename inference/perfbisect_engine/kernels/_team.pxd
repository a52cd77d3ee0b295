cdef struct Worker:
    int index
    int count  # of the workers in its team
    void* shared  # opaque, so that a change to the barrier recompiles no kernel

ctypedef void (*Job)(Worker* worker, void* argument) noexcept nogil

cdef class Team:
    cdef void* shared
    cdef readonly int size
    cdef void run(self, Job job, void* argument) noexcept nogil

cdef void barrier(Worker* worker) noexcept nogil
cdef int next_piece(Worker* worker, int pieces) noexcept nogil
