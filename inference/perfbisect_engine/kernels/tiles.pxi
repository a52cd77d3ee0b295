# The inner loops: one strip of weights times some tokens.
#
# A lane is a row of the matrix, and an activation is broadcast to all lanes, so no sum ever crosses lanes. A token's
# sums are added up in the same order in every loop, so its results do not depend on the tokens beside it.

cdef enum:
    AHEAD = 8192  # bytes to prefetch: what memory delivers to a core in the time that it takes to answer
    TOGETHER = 4  # tokens whose sums fit in the registers beside a block of weights

cdef struct Strip:
    # A strip of weights times up to CHUNK tokens.
    const uint8_t* weights
    const uint8_t* end
    const uint8_t* following  # the weights that this worker will read next
    int block_count
    const Block* x  # the first token's first block
    int x_stride  # from there to its next block
    int count  # of tokens
    Rows out  # the products are added to it


cdef struct Factors:
    # One block of a strip, unpacked.
    const uint8_t* header
    const uint8_t* packed
    const uint8_t* ahead  # what to prefetch meanwhile
    bint many  # tokens
    bint ready  # whether the fields below are filled in. If not, each is read from `packed` in its turn
    vi quants[QUADS][PANELS]
    vf scales[2][PANELS]
    vf offsets[PANELS]
    vf (*multiples)[PANELS]  # of the scales, by each mantissa that the activations' steps can have


cdef inline void quantised_strip(int kind, bint many, const Strip* strip) noexcept nogil:
    """Each block is unpacked once, and stays in the registers while all the tokens go by."""
    cdef const uint8_t* weights = strip.weights
    cdef const uint8_t* header = weights
    cdef const Block* x = strip.x
    cdef const uint8_t* ahead
    cdef Py_ssize_t distance = min(<Py_ssize_t>AHEAD, strip.end - weights)
    cdef vf totals[PANELS]  # of a lone token, which need not go through memory
    cdef Rows out = strip.out if many else Rows(<float*>totals, STRIP)
    cdef Factors factors
    cdef vf multiples[MANTISSAS][PANELS]
    cdef int block, fetched = 0, pace = parts(strip.count, strip.block_count)
    cdef Py_ssize_t t, count = strip.count if many else 1
    factors.multiples = &multiples[0]
    if not many:
        memcpy(totals, strip.out.first, sizeof(totals))
    for block in range(strip.block_count):
        ahead = weights + distance
        if ahead >= strip.end:
            ahead = strip.following + (ahead - strip.end)
        if header_bytes(kind) and block % GROUP == 0:
            header = weights
            weights += header_bytes(kind) * STRIP
            prefetch(ahead)
            prefetch(ahead + LINE)
            ahead += header_bytes(kind) * STRIP
        for t in range(fetched, min(count, fetched + pace)):  # the next strip's sums
            prefetch(row(strip.out, t) + STRIP)
            prefetch(row(strip.out, t) + 2 * STRIP - 1)
        fetched += pace
        factors.header, factors.packed, factors.ahead = header, weights, ahead
        unpack(kind, many, &factors)
        t = 0
        while t + TOGETHER <= count:
            add_halves(kind, TOGETHER, &factors, block_after(form_for(kind), x, t), Rows(row(out, t), out.stride))
            t += TOGETHER
        while t < count:
            add_halves(kind, 1, &factors, block_after(form_for(kind), x, t), Rows(row(out, t), out.stride))
            t += 1
        weights += block_bytes(kind) * STRIP
        x = block_after(form_for(kind), x, strip.x_stride)
    if not many:
        memcpy(strip.out.first, totals, sizeof(totals))


cdef inline void fetch_share(int kind, const uint8_t* block, int quad) noexcept nogil:
    """Prefetch one quad's share of a block. The CPU drops prefetches that come in a burst, so they go between loads."""
    cdef int i, line, lines = parts(block_bytes(kind) * STRIP, LINE)
    for i in range(parts(lines, quads(kind))):  # a constant count, or the callers' loops would not be unrolled
        line = parts(quad * lines, quads(kind)) + i
        if line < parts((quad + 1) * lines, quads(kind)):
            prefetch(block + line * LINE)


cdef inline void unpack(int kind, bint many, Factors* w) noexcept nogil:
    cdef int half, mantissa, p, quad
    w.many, w.ready = many, many and kind != Q16  # which has too many vectors for the registers, and nothing to unpack
    for quad in range(quads(kind) if many else 0):
        fetch_share(kind, w.ahead, quad)
        for p in range(PANELS if w.ready else 0):
            w.quants[quad][p] = load_quad(kind, w.packed, p, quad)
    for p in range(PANELS if w.ready else 0):
        for half in range(scales(kind)):
            w.scales[half][p] = load_scale(kind, w.header, w.packed, p, half)
        if has_offset(kind):
            w.offsets[p] = load_offset(kind, w.header, w.packed, p)
        for mantissa in range(MANTISSAS if form_for(kind) == BYTES else 0):
            w.multiples[mantissa][p] = times_mantissa(w.scales[0][p], mantissa)


cdef inline vf times_mantissa(vf scale, int mantissa) noexcept nogil:
    return scale * floats(<float>(MANTISSAS + mantissa) / <float>MANTISSAS)


cdef inline void add_halves(int kind, int tokens, const Factors* w, const Block* run, Rows out) noexcept nogil:
    cdef int half
    for half in range(scales(kind)):
        add_block(kind, half, tokens, w, run, out)


cdef inline void add_block(int kind, int half, int tokens, const Factors* w, const Block* run, Rows out) noexcept nogil:
    """Add the products of the weights that share one scale."""
    cdef bint narrow = HAS_NARROW_DOT and bits(kind) == 4
    cdef vi sums[TOGETHER][PANELS]
    cdef vi quants[PANELS]
    cdef const Block* x[TOGETHER]
    cdef vf offset, scale, total
    cdef int step, quad, p, t
    for t in range(tokens):
        x[t] = block_after(form_for(kind), run, t)
        for p in range(PANELS):
            sums[t][p] = ints(0) if narrow else first_sum(kind, x[t], half)
    for step in range(quads(kind) // scales(kind)):
        quad = half * 4 + step
        if not w.many:
            fetch_share(kind, w.ahead, quad)
        for p in range(PANELS):
            quants[p] = w.quants[quad][p] if w.ready else load_quad(kind, w.packed, p, quad)
        for t in range(tokens):
            for p in range(PANELS):
                if narrow:
                    sums[t][p] = dot_narrow(sums[t][p], quants[p], ints(x[t].words[quad]))
                elif kind == Q16:
                    sums[t][p] = dot_pairs(sums[t][p], quants[p], ints(x[t].words[quad]))
                elif kind == Q8_0:
                    sums[t][p] = dot_bytes(sums[t][p], quants[p], ints(x[t].words[quad]))
                else:
                    sums[t][p] = dot(sums[t][p], quants[p], ints(x[t].words[quad]))
    for t in range(tokens):
        for p in range(PANELS):
            total = load_floats(row(out, t) + p * LANES)
            scale = w.scales[half][p] if w.ready else load_scale(kind, w.header, w.packed, p, half)
            if has_offset(kind):
                offset = w.offsets[p] if w.ready else load_offset(kind, w.header, w.packed, p)
                total = multiply_add(offset, floats(x[t].total), total)
            if narrow:
                sums[t][p] = widen(sums[t][p]) + first_sum(kind, x[t], half)
            if form_for(kind) == BYTES:
                scale = w.multiples[x[t].mantissa][p] if w.ready else times_mantissa(scale, x[t].mantissa)
            if kind == Q16:
                total = multiply_add(to_floats(sums[t][p]), scale * floats(x[t].scale), total)
            else:
                total = multiply_add(as_floats(sums[t][p]) - floats(x[t].scale), scale, total)
            store_floats(row(out, t) + p * LANES, total)


cdef inline vi first_sum(int kind, const Block* x, int half) noexcept nogil:
    """What turns the sum of quant * x into the sum of (quant - zero) * x.

    A sum of bytes is counted in the bits of a float whose last place is worth the power of two in the step.
    Subtracting that float then both converts and scales it, and leaves the multipliers to the dot products.
    """
    cdef vi minus_sum = ints(x.minus_sum)
    if scales(kind) == 2 and half == 0:
        minus_sum = ints(x.minus_first_half)
    elif scales(kind) == 2:
        minus_sum -= ints(x.minus_first_half)
    return minus_sum * ints(zero(kind)) + (ints(0) if kind == Q16 else as_ints(floats(x.scale)))


cdef inline void float_tile(
    int kind, int tokens, const uint8_t* strip, int columns, const uint8_t* ahead, Rows x, Rows out
) noexcept nogil:
    """With the sums in registers. `x` and `out` need room for all its `tokens`, which can be more than are wanted."""
    cdef vf totals[TILE][PANELS]
    cdef vf weights[PANELS]
    cdef int column, line, p, t
    for t in range(tokens):
        for p in range(PANELS):
            totals[t][p] = floats(0)
    for column in range(columns):
        for line in range(parts(STRIP * bits(kind) // 8, LINE)):
            prefetch(ahead + line * LINE)
        for p in range(PANELS):
            weights[p] = load_column(kind, strip, p)
        for t in range(tokens):
            for p in range(PANELS):
                totals[t][p] = multiply_add(weights[p], floats(row(x, t)[column]), totals[t][p])
        strip, ahead = strip + STRIP * bits(kind) // 8, ahead + STRIP * bits(kind) // 8
    for t in range(tokens):
        for p in range(PANELS):
            store_floats(row(out, t) + p * LANES, totals[t][p])


cdef inline void float_tiles(
    int kind, const uint8_t* strip, int columns, const uint8_t* ahead, Rows x, int count, Rows out
) noexcept nogil:
    while count > 0:
        if count > TILE // 2:
            float_tile(kind, TILE, strip, columns, ahead, x, out)
        elif count > 1:
            float_tile(kind, TILE // 2, strip, columns, ahead, x, out)
        else:
            float_tile(kind, 1, strip, columns, ahead, x, out)
        x.first, out.first = row(x, TILE), row(out, TILE)
        count -= TILE


cdef void multiply_f16(const void* strip, int columns, const void* ahead, Rows x, int count, Rows out) noexcept nogil:
    """Also attention's two products, since the cache is laid out in strips."""
    float_tiles(F16, <uint8_t*>strip, columns, <uint8_t*>ahead, x, count, out)


cdef void add_float_products(int kind, const Strip* strip, Rows x) noexcept nogil:
    cdef vf products[CHUNK][PANELS]
    cdef Rows rows = Rows(<float*>products, STRIP)
    cdef int p, t, columns = strip.block_count * BLOCK
    if kind == F32:
        float_tiles(F32, strip.weights, columns, strip.weights + AHEAD, x, strip.count, rows)
    elif kind == BF16:
        float_tiles(BF16, strip.weights, columns, strip.weights + AHEAD, x, strip.count, rows)
    else:
        multiply_f16(strip.weights, columns, strip.weights + AHEAD, x, strip.count, rows)
    for t in range(strip.count):
        for p in range(PANELS):
            store_floats(row(strip.out, t) + p * LANES, load_floats(row(strip.out, t) + p * LANES) + products[t][p])


cdef inline void multiply_as(int kind, const Strip* strip) noexcept nogil:
    if strip.count > 1:
        quantised_strip(kind, True, strip)
    else:
        quantised_strip(kind, False, strip)


cdef void add_quantised_products(int kind, const Strip* strip) noexcept nogil:
    if HAS_PAIR_DOT and kind == Q16:
        multiply_as(Q16, strip)
    elif kind == Q4_0:
        multiply_as(Q4_0, strip)
    elif kind == Q4_1:
        multiply_as(Q4_1, strip)
    elif kind == Q5_0:
        multiply_as(Q5_0, strip)
    elif kind == Q5_1:
        multiply_as(Q5_1, strip)
    elif kind == Q8_0:
        multiply_as(Q8_0, strip)
    elif kind == Q4_K:
        multiply_as(Q4_K, strip)
    elif kind == Q5_K:
        multiply_as(Q5_K, strip)
    else:
        multiply_as(Q6_K, strip)
