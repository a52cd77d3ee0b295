"""Threads that all run the same job, and the barrier at which they meet."""

from libc.stdlib cimport calloc, free


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass
    int pthread_mutex_init(pthread_mutex_t*, void*)
    int pthread_mutex_destroy(pthread_mutex_t*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, void*)
    int pthread_cond_destroy(pthread_cond_t*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_broadcast(pthread_cond_t*)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    """
    #define shared_load(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
    #define shared_add(at, amount) __atomic_fetch_add(at, amount, __ATOMIC_SEQ_CST)
    #if defined(__x86_64__)
    #define spin_hint() __builtin_ia32_pause()
    #elif defined(__aarch64__)
    #define spin_hint() __asm__ volatile("isb")
    #else
    #define spin_hint()
    #endif
    """
    unsigned shared_load(unsigned* at)
    unsigned shared_add(unsigned* at, int amount)  # returns the value before
    void spin_hint()

cdef enum:
    SPINS = 2000  # some tens of microseconds: longer than most waits within a token
    YIELDS = 4000  # a millisecond or two: longer than the sampling between tokens
    APART = 128  # bytes; CPUs fetch cache lines in pairs


cdef struct Shared:
    unsigned arrived
    unsigned pieces_taken
    char _counters_end[APART]
    unsigned passed  # how many barriers; the waiting threads watch it
    unsigned sleepers
    char _watched_end[APART]
    Job job  # NULL dismisses the team
    void* argument
    pthread_mutex_t lock
    pthread_cond_t wake


cdef void barrier(Worker* worker) noexcept nogil:
    """Return once every worker has called it. Each then sees what the others wrote."""
    cdef Shared* shared = <Shared*>worker.shared
    cdef unsigned passed = shared_load(&shared.passed)
    if shared_add(&shared.arrived, 1) + 1 < <unsigned>worker.count:
        wait(shared, passed)
        return
    shared.arrived = 0
    shared.pieces_taken = 0
    shared_add(&shared.passed, 1)
    if shared_load(&shared.sleepers):
        pthread_mutex_lock(&shared.lock)
        pthread_cond_broadcast(&shared.wake)
        pthread_mutex_unlock(&shared.lock)


cdef void wait(Shared* shared, unsigned passed) noexcept nogil:
    """Spin, since waking a sleeper takes longer than most steps. Then offer the core to others, and at last sleep."""
    cdef int attempt
    for attempt in range(SPINS + YIELDS):
        if shared_load(&shared.passed) != passed:
            return
        if attempt < SPINS:
            spin_hint()
        else:
            sched_yield()
    pthread_mutex_lock(&shared.lock)
    shared_add(&shared.sleepers, 1)
    while shared_load(&shared.passed) == passed:
        pthread_cond_wait(&shared.wake, &shared.lock)
    shared_add(&shared.sleepers, -1)
    pthread_mutex_unlock(&shared.lock)


cdef int next_piece(Worker* worker, int pieces) noexcept nogil:
    """A piece of work that nobody has had since the last barrier, or at least `pieces` if none is left.

    A worker starts with the piece of its own index, without asking.
    """
    if pieces <= worker.count:
        return pieces
    return worker.count + shared_add(&(<Shared*>worker.shared).pieces_taken, 1)


cdef bint take_part(Worker* worker) noexcept nogil:
    """Wait for the next job and do it. False if the team is dismissed."""
    cdef Shared* shared = <Shared*>worker.shared
    barrier(worker)
    if shared.job == NULL:
        return False
    shared.job(worker, shared.argument)
    barrier(worker)
    return True


cdef class Team:
    """Whoever calls `run` is worker 0. Each of the others is a thread that stays in `serve`."""

    def __cinit__(self, int size):
        cdef Shared* shared = <Shared*>calloc(1, sizeof(Shared))
        if shared == NULL:
            raise MemoryError
        pthread_mutex_init(&shared.lock, NULL)
        pthread_cond_init(&shared.wake, NULL)
        self.shared, self.size = shared, size

    def __dealloc__(self):
        cdef Shared* shared = <Shared*>self.shared
        if shared != NULL:
            pthread_cond_destroy(&shared.wake)
            pthread_mutex_destroy(&shared.lock)
            free(shared)

    def serve(self, int index):
        cdef Worker worker = Worker(index, self.size, self.shared)
        with nogil:
            while take_part(&worker):
                pass

    def dismiss(self):
        with nogil:
            self.run(NULL, NULL)

    cdef void run(self, Job job, void* argument) noexcept nogil:
        cdef Worker worker = Worker(0, self.size, self.shared)
        cdef Shared* shared = <Shared*>self.shared
        shared.job, shared.argument = job, argument
        take_part(&worker)
