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
    Rows turns  # for each position, the cosines and then the sines of its angles
    bint adjacent  # whether a pair that turns is two neighbours, or one from each half of the head


cdef class Cache:
    """One layer's keys and values, in `storage`."""

    cdef Heads heads
    cdef object arrays

    def __init__(self, int heads, int kv_heads, int head_size, int capacity, storage, turns, bint adjacent):
        cdef int padded = parts(head_size, BLOCK) * BLOCK
        cdef uint16_t* data = <uint16_t*>rows_of(storage).first
        cdef Rows angles = rows_of(turns)
        self.arrays = storage, turns
        self.heads = Heads(heads, kv_heads, head_size, padded, capacity, data, angles, adjacent)


cdef inline uint16_t* keys_of(const Heads* heads, const Pass* batch, int token, int kv_head) noexcept nogil:
    cdef Py_ssize_t sequence = batch.first_sequence + token // batch.run
    return heads.data + (sequence * heads.kv_count + kv_head) * 2 * heads.capacity * heads.padded


cdef inline uint16_t* key_strip(const Heads* heads, uint16_t* keys, Py_ssize_t position) noexcept nogil:
    return keys + position // STRIP * STRIP * heads.size


cdef inline uint16_t* value_strip(const Heads* heads, uint16_t* keys, int dimension, int position) noexcept nogil:
    return keys + <Py_ssize_t>heads.capacity * (heads.padded + dimension) + <Py_ssize_t>position * STRIP


cdef inline void turn_pairs(
    const float* head, const float* turn, int pairs, int step, int gap, float scale, float* out
) noexcept nogil:
    """Pair i is head[i * step] and the value `gap` after it."""
    cdef float a, b
    cdef Py_ssize_t i
    for i in range(pairs):
        a, b = head[i * step] * scale, head[i * step + gap] * scale
        out[i * step] = a * turn[i] - b * turn[pairs + i]
        out[i * step + gap] = a * turn[pairs + i] + b * turn[i]


cdef void rotate(const Heads* heads, const float* head, int position, float scale, float* out) noexcept nogil:
    cdef int pairs = heads.size // 2
    if heads.adjacent:
        turn_pairs(head, row(heads.turns, position), pairs, 2, 1, scale, out)
    else:
        turn_pairs(head, row(heads.turns, position), pairs, 1, pairs, scale, out)


cdef inline void store_finite(uint16_t* to, const float* values, int vectors) noexcept nogil:
    """An infinity in the cache would spoil even the tokens that are masked."""
    cdef int v
    for v in range(vectors):
        store_f16(
            to + v * LANES, smaller(floats(LARGEST_F16), larger(floats(-LARGEST_F16), load_floats(values + v * LANES)))
        )


cdef void remember(
    const Heads* heads, uint16_t* keys, int position, const float* k, const float* v, float* scratch
) noexcept nogil:
    """Put one head's key, rotated, and its value in the cache."""
    cdef uint16_t* halves = <uint16_t*>(scratch + heads.padded)
    cdef uint16_t* key = key_strip(heads, keys, position) + position % STRIP
    cdef int dimension, strip, size = heads.size
    memset(scratch + size, 0, (heads.padded - size) * sizeof(float))
    rotate(heads, k, position, 1, scratch)
    store_finite(halves, scratch, parts(size, LANES))
    for dimension in range(size):
        key[dimension * STRIP] = halves[dimension]
    memcpy(scratch, v, size * sizeof(float))
    for strip in range(parts(size, STRIP)):
        store_finite(value_strip(heads, keys, strip * STRIP, position), scratch + strip * STRIP, PANELS)


cdef void exponentiate(
    Rows scores, int count, const int* visible, int length, float* peaks, float* totals
) noexcept nogil:
    """Softmax in base 2 without its division, of each row's `visible` scores; the rest up to `length` become 0.

    Each pass covers all the rows, so that the CPU overlaps their long chains.
    """
    cdef int i, p, v, strips = parts(length, STRIP)
    cdef vf each[PANELS]
    cdef vf power, total, least = power_of_two(floats(LEAST_EXPONENT))
    cdef float* at
    for i in range(count):
        for v in range(parts(strips * STRIP - visible[i], LANES)):
            store_floats(row(scores, i) + visible[i] + v * LANES, floats(-FLT_MAX))
    for i in range(count):
        for p in range(PANELS):
            each[p] = floats(-FLT_MAX)
        for v in range(strips):
            for p in range(PANELS):
                each[p] = larger(each[p], load_floats(row(scores, i) + v * STRIP + p * LANES))
        peaks[i] = largest_lane(larger(each[0], each[1]))
    for i in range(count):
        total = floats(0)
        for v in range(strips):
            for p in range(PANELS):
                at = row(scores, i) + v * STRIP + p * LANES
                power = power_of_two(load_floats(at) - floats(peaks[i])) - least
                store_floats(at, power)
                total += power
        totals[i] = sum_floats(total)


@cython.final
cdef class Attend(Step):
    """Causal attention: `k` and `v` go into the cache, and `q` attends to it.

    A piece of work is a tile of the queries that share a KV head. Generation has too few of those to keep the workers
    even, so there a long cache is cut into spans. The cuts do not depend on the number of workers, nor do the results.

    A tile passes its results on by itself if it can. With spans, or with heads that are no whole blocks, they meet in
    `partial`, which has a row for each token and span, and at least ATTENTION_SLOTS. For each head the row holds the
    weighted sum of values, padded, then the largest score and the sum of the weights in a further LINE.
    """

    cdef Rows q, k, v, partial
    cdef Heads heads
    cdef Input out
    cdef float scale  # from a score to a power of two

    def __init__(self, q, k, v, Cache cache, partial, Activations out):
        self.arrays = q, k, v, cache, partial, out
        self.q, self.k, self.v, self.partial = rows_of(q), rows_of(k), rows_of(v), rows_of(partial)
        self.heads, self.out = cache.heads, out.input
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
        cdef int end, head, piece, fresh = batch.count * self.heads.kv_count
        if self.stores_first(batch):  # shared out by head, since neighbouring tokens' keys share their cache lines
            end = boundary(fresh, worker.index + 1, worker.count)
            for piece in range(boundary(fresh, worker.index, worker.count), end):
                self.store(piece % batch.count, piece // batch.count, batch, row(batch.scratch, worker.index))
            barrier(worker)
        piece = next_piece(worker, pieces)
        while piece >= 0:
            head = piece // (tiles * spans)  # of all the sequences' KV heads
            self.tile(
                head // self.heads.kv_count * batch.run, head % self.heads.kv_count, piece // spans % tiles * TILE,
                piece % spans, batch, row(batch.scratch, worker.index),
            )
            piece = next_piece(worker, pieces)
        if self.needs_joining(batch):
            barrier(worker)
            self.each_token(worker, batch)

    cdef bint stores_first(self, const Pass* batch) noexcept nogil:
        """Otherwise a new key has only one tile to read it, which stores it too."""
        return batch.run > 1 or self.heads.count > TILE * self.heads.kv_count

    cdef bint needs_joining(self, const Pass* batch) noexcept nogil:
        return self.spans(batch) > 1 or self.heads.size != self.heads.padded

    cdef void store(self, int token, int kv_head, const Pass* batch, float* scratch) noexcept nogil:
        cdef int at = kv_head * self.heads.size
        remember(
            &self.heads, keys_of(&self.heads, batch, token, kv_head), batch.positions[token],
            row(self.k, token) + at, row(self.v, token) + at, scratch,
        )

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
        cdef float peaks[TILE]
        cdef float totals[TILE]
        cdef int tokens[TILE]
        cdef int own_heads[TILE]
        cdef int visible[TILE]
        cdef Writer writer
        cdef float* result
        cdef int block, i, position, strip, v
        cdef int value_strips = parts(heads.size, STRIP)
        # A short cache lies in pieces so small that AHEAD would mostly land between them. So the keys prefetch the
        # values, and those the next head's keys.
        cdef bint is_short = batch.run == 1 and seen <= SPAN
        cdef uint16_t* at
        cdef uint16_t* ahead

        if not self.stores_first(batch) and span == spans - 1:  # no other span reads it
            self.store(start, kv_head, batch, scratch)
        for i in range(count):
            tokens[i], own_heads[i] = start + (first + i) // group, kv_head * group + (first + i) % group
            position = batch.positions[tokens[i]]
            visible[i] = min(length, position + 1 - begin)
            rotate(heads, row(self.q, tokens[i]) + own_heads[i] * heads.size, position, self.scale, row(vectors, i))
        for i in range(first + count, min(first + count + TILE, batch.run * group)):  # the next tile's queries
            result = row(self.q, start + i // group) + (kv_head * group + i % group) * heads.size
            for v in range(parts(heads.size * sizeof(float), LINE)):
                prefetch(<char*>result + v * LINE)
        for strip in range(parts(length, STRIP)):
            at = key_strip(heads, keys, begin + strip * STRIP)
            ahead = value_strip(heads, keys, strip % value_strips * STRIP, strip // value_strips * heads.size)
            multiply_f16(
                at, heads.size, ahead if is_short else at + AHEAD // 2, vectors, count,
                Rows(scores.first + strip * STRIP, scores.stride),
            )
        exponentiate(scores, count, visible, length, peaks, totals)
        for strip in range(value_strips):
            at = value_strip(heads, keys, strip * STRIP, begin)
            ahead = keys_of(heads, batch, start, kv_head + 1) + strip * length * STRIP
            multiply_f16(
                at, length, ahead if is_short else at + AHEAD // 2, scores, count,
                Rows(vectors.first + strip * STRIP, vectors.stride),
            )
        start_writing(&writer, &self.out, batch)
        for i in range(count):
            if self.needs_joining(batch):
                result = self.result(tokens[i] * spans + span, own_heads[i])
                memcpy(result, row(vectors, i), heads.size * sizeof(float))
                result[heads.padded], result[heads.padded + 1] = peaks[i], totals[i]
                continue
            result = row(vectors, i)
            for v in range(heads.size // LANES):
                store_floats(result + v * LANES, load_floats(result + v * LANES) * floats(1 / totals[i]))
            for block in range(heads.size // BLOCK):
                put(&writer, tokens[i], own_heads[i] * heads.size // BLOCK + block, result + block * BLOCK)
        flush(&writer)

    cdef void token(self, int token, const Pass* batch, float* scratch) noexcept nogil:
        """Join the spans, divide, and pass the heads on side by side."""
        cdef int spans = self.spans(batch), size = self.heads.size, padded = self.heads.padded
        cdef float shares[MOST_SPANS]
        cdef float* results[MOST_SPANS]
        cdef vf mixed
        cdef float peak, total
        cdef int head, span, v
        for head in range(self.heads.count):
            peak, total = -FLT_MAX, 0
            for span in range(spans):
                results[span] = self.result(token * spans + span, head)
                peak = max(peak, results[span][padded])
            for span in range(spans):
                shares[span] = exp2f(results[span][padded] - peak) if spans > 1 else 1
                total += shares[span] * results[span][padded + 1]
            for v in range(parts(size, LANES)):
                mixed = floats(0)
                for span in range(spans):
                    mixed = multiply_add(load_floats(results[span] + v * LANES), floats(shares[span]), mixed)
                store_floats(scratch + head * size + v * LANES, mixed * floats(1 / total))
        memset(scratch + self.heads.count * size, 0, BLOCK * sizeof(float))
        put_row(&self.out, batch, token, scratch)
