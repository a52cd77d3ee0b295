# Rotary positions, the KV cache and causal attention.
#
# The cache holds F16 in the layout of a matrix, so that both of attention's products are ordinary tiles. For each
# sequence and KV head:
#
#     keys      [strip of positions][dimension][position in the strip]
#     values    [strip of dimensions][position][dimension in the strip]

cdef enum:
    SPAN = 256  # positions below which a worker gains nothing from sharing a head with another
    MOST_SPANS = 8
    LARGEST_F16 = 65504

ATTENTION_SLOTS = FEW_TOKENS * MOST_SPANS

cdef struct Heads:
    int count
    int kv_count
    int size
    int padded  # `size`, in whole blocks
    int capacity  # positions, in whole blocks
    uint16_t* data  # [sequence][KV head][keys, values]


cdef class Cache:
    """One layer's keys and values, in `storage`."""

    cdef Heads heads
    cdef object storage

    def __init__(self, int heads, int kv_heads, int head_size, int capacity, storage):
        cdef int padded = parts(head_size, BLOCK) * BLOCK
        self.storage = storage
        self.heads = Heads(heads, kv_heads, head_size, padded, capacity, <uint16_t*>rows_of(storage).first)


cdef inline uint16_t* keys_of(const Heads* heads, const Pass* batch, int token, int kv_head) noexcept nogil:
    cdef Py_ssize_t sequence = batch.first_sequence + token // batch.run
    return heads.data + (sequence * heads.kv_count + kv_head) * 2 * heads.capacity * heads.padded


cdef inline uint16_t* key_strip(const Heads* heads, uint16_t* keys, Py_ssize_t position) noexcept nogil:
    return keys + position // STRIP * STRIP * heads.size


cdef inline uint16_t* value_strip(const Heads* heads, uint16_t* keys, int dimension, int position) noexcept nogil:
    return keys + <Py_ssize_t>heads.capacity * (heads.padded + dimension) + <Py_ssize_t>position * STRIP


cdef inline void rotate(float* head, const float* turn, int pairs, int step, int gap) noexcept nogil:
    """Pair i is head[i * step] and the value `gap` after it. `turn` holds the cosines, then the sines."""
    cdef float a, b
    cdef Py_ssize_t i
    for i in range(pairs):
        a, b = head[i * step], head[i * step + gap]
        head[i * step] = a * turn[i] - b * turn[pairs + i]
        head[i * step + gap] = a * turn[pairs + i] + b * turn[i]


cdef void to_halves(const float* head, const Heads* heads, float* scratch, uint16_t* halves) noexcept nogil:
    """Padded with zeros, and kept finite: an infinity in the cache would spoil even the tokens that are masked."""
    cdef int v
    memcpy(scratch, head, heads.size * sizeof(float))
    memset(scratch + heads.size, 0, (heads.padded - heads.size) * sizeof(float))
    for v in range(heads.padded // LANES):
        store_f16(
            halves + v * LANES,
            smaller(floats(LARGEST_F16), larger(floats(-LARGEST_F16), load_floats(scratch + v * LANES))),
        )


@cython.final
cdef class Remember(Step):
    """Rotate the queries and keys by `turns[position]`, and put the keys and values in the cache."""

    cdef Rows q, k, v, turns
    cdef Heads heads
    cdef bint adjacent  # whether a pair is two neighbours, or one from each half of the head

    def __init__(self, q, k, v, turns, bint adjacent, Cache cache):
        self.arrays = q, k, v, turns, cache
        self.q, self.k, self.v, self.turns = rows_of(q), rows_of(k), rows_of(v), rows_of(turns)
        self.adjacent, self.heads, self.scratch = adjacent, cache.heads, 2 * cache.heads.padded

    cdef void token(self, int token, const Pass* batch, float* scratch) noexcept nogil:
        cdef const Heads* heads = &self.heads
        cdef int head, dimension, strip, size = heads.size, position = batch.positions[token]
        cdef uint16_t* halves = <uint16_t*>(scratch + heads.padded)
        cdef uint16_t* keys
        cdef uint16_t* key
        self.rotate_heads(row(self.q, token), heads.count, position)
        self.rotate_heads(row(self.k, token), heads.kv_count, position)
        for head in range(heads.kv_count):
            keys = keys_of(heads, batch, token, head)
            key = key_strip(heads, keys, position) + position % STRIP
            to_halves(row(self.k, token) + head * size, heads, scratch, halves)
            for dimension in range(size):
                key[dimension * STRIP] = halves[dimension]
            to_halves(row(self.v, token) + head * size, heads, scratch, halves)
            for strip in range(parts(size, STRIP)):
                memcpy(value_strip(heads, keys, strip * STRIP, position), halves + strip * STRIP, 2 * STRIP)

    cdef void rotate_heads(self, float* first, int count, int position) noexcept nogil:
        cdef int head, pairs = self.heads.size // 2
        for head in range(count):
            if self.adjacent:
                rotate(first + 2 * pairs * head, row(self.turns, position), pairs, 2, 1)
            else:
                rotate(first + 2 * pairs * head, row(self.turns, position), pairs, 1, pairs)


cdef void exponentiate(float* scores, int visible, int length, float scale, float* summary) noexcept nogil:
    """Softmax without its division, of the first `visible` scores; the rest up to `length` become 0.

    `summary` gets the largest score, which was taken out, and the sum.
    """
    cdef int v, vectors = parts(visible, LANES)
    cdef vf power, peak = floats(-FLT_MAX), total = floats(0)
    store_floats(scores + visible, peak)
    for v in range(vectors):
        peak = larger(peak, load_floats(scores + v * LANES))
    summary[0] = largest_lane(peak)
    peak = floats(summary[0])
    for v in range(vectors):
        power = power_of_two((load_floats(scores + v * LANES) - peak) * floats(scale))
        store_floats(scores + v * LANES, power)
        total += power
    summary[1] = sum_floats(total)
    for v in range(parts(length - visible, LANES)):
        store_floats(scores + visible + v * LANES, floats(0))


@cython.final
cdef class Attend(Step):
    """Causal attention of `q` over the cache.

    A piece of work is a tile of the queries that share a KV head. Generation has too few of those to keep the workers
    even, so there a long cache is cut into spans. The cuts do not depend on the number of workers, nor do the results.

    `partial` has a row for each token and span, and at least ATTENTION_SLOTS. For each head the row holds the weighted
    sum of values, padded, then the summary of the weights in a further LINE.
    """

    cdef Rows q, partial
    cdef Heads heads
    cdef Input out
    cdef float scale  # from a score to a power of two

    def __init__(self, q, Cache cache, partial, Activations out):
        self.arrays = q, cache, partial, out
        self.q, self.partial, self.heads, self.out = rows_of(q), rows_of(partial), cache.heads, out.input
        self.scale = M_LOG2E / sqrtf(self.heads.size)
        self.scratch = max(TILE * (self.heads.padded + self.score_stride()), (self.out.block_count + 1) * BLOCK)

    cdef Py_ssize_t score_stride(self) noexcept nogil:
        return self.heads.capacity + LINE // sizeof(float)  # room for a vector after the last score

    cdef int spans(self, const Pass* batch) noexcept nogil:
        if batch.run > 1 or batch.count > FEW_TOKENS:
            return 1
        return min(<int>MOST_SPANS, batch.positions[0] // SPAN + 1)

    cdef float* result(self, int slot, int head) noexcept nogil:
        return row(self.partial, slot) + head * (self.heads.padded + LINE // sizeof(float))

    cdef void work(self, Worker* worker, const Pass* batch) noexcept nogil:
        cdef int spans = self.spans(batch)
        cdef int tiles = parts(batch.run * self.heads.count // self.heads.kv_count, TILE)
        cdef int pieces = batch.count // batch.run * self.heads.kv_count * tiles * spans
        cdef int head, piece = next_piece(worker, pieces)
        while piece >= 0:
            head = piece // (tiles * spans)  # of all the sequences' KV heads
            self.tile(
                head // self.heads.kv_count * batch.run, head % self.heads.kv_count, piece // spans % tiles * TILE,
                piece % spans, batch, row(batch.scratch, worker.index),
            )
            piece = next_piece(worker, pieces)
        barrier(worker)
        self.each_token(worker, batch)

    cdef void tile(self, int start, int kv_head, int first, int span, const Pass* batch, float* scratch) noexcept nogil:
        """For the run of tokens at `start`. Its queries are numbered by token, then by head; this does from `first`."""
        cdef const Heads* heads = &self.heads
        cdef int group = heads.count // heads.kv_count, spans = self.spans(batch)
        cdef int count = min(<int>TILE, batch.run * group - first)
        cdef int seen = batch.positions[start + (first + count - 1) // group] + 1
        cdef int begin = boundary(parts(seen, STRIP), span, spans) * STRIP
        cdef int length = min(seen, boundary(parts(seen, STRIP), span + 1, spans) * STRIP) - begin
        cdef uint16_t* keys = keys_of(heads, batch, start, kv_head)
        cdef Rows vectors = Rows(scratch, heads.padded)  # the queries, and later the results
        cdef Rows scores = Rows(row(vectors, TILE), self.score_stride())
        cdef float* results[TILE]
        cdef int visible[TILE]
        cdef int i, head, strip, token

        for i in range(count):
            token, head = start + (first + i) // group, kv_head * group + (first + i) % group
            results[i] = self.result(token * spans + span, head)
            visible[i] = min(length, batch.positions[token] + 1 - begin)
            memcpy(row(vectors, i), row(self.q, token) + head * heads.size, heads.size * sizeof(float))
        for strip in range(parts(length, STRIP)):
            multiply_f16(
                key_strip(heads, keys, begin + strip * STRIP), heads.size, vectors, count,
                Rows(scores.first + strip * STRIP, scores.stride),
            )
        for i in range(count):
            exponentiate(row(scores, i), visible[i], length, self.scale, results[i] + heads.padded)
        for strip in range(parts(heads.size, STRIP)):
            multiply_f16(
                value_strip(heads, keys, strip * STRIP, begin), length, scores, count,
                Rows(vectors.first + strip * STRIP, vectors.stride),
            )
        for i in range(count):
            memcpy(results[i], row(vectors, i), heads.size * sizeof(float))

    cdef void token(self, int token, const Pass* batch, float* scratch) noexcept nogil:
        """Join the spans, divide, and pass the heads on side by side."""
        cdef int spans = self.spans(batch), size = self.heads.size, padded = self.heads.padded
        cdef float shares[MOST_SPANS]
        cdef float* results[MOST_SPANS]
        cdef vf mixed
        cdef float peak, total
        cdef int block, head, span, v
        for head in range(self.heads.count):
            peak, total = -FLT_MAX, 0
            for span in range(spans):
                results[span] = self.result(token * spans + span, head)
                peak = max(peak, results[span][padded])
            for span in range(spans):
                shares[span] = exp2f((results[span][padded] - peak) * self.scale) if spans > 1 else 1
                total += shares[span] * results[span][padded + 1]
            for v in range(parts(size, LANES)):
                mixed = floats(0)
                for span in range(spans):
                    mixed = multiply_add(load_floats(results[span] + v * LANES), floats(shares[span]), mixed)
                store_floats(scratch + head * size + v * LANES, mixed * floats(1 / total))
        memset(scratch + self.heads.count * size, 0, BLOCK * sizeof(float))
        for block in range(self.out.block_count):
            put(&self.out, batch, token, block, scratch + block * BLOCK)
