# The inner loops: one strip of weights times a few tokens, with the sums in registers.
#
# A lane is a row of the matrix, and an activation is broadcast to all lanes, so no sum ever crosses lanes. Each loop
# is compiled for 1, TILE / 2 and TILE tokens. A tile may compute more tokens than it was asked for.

cdef enum:
    AHEAD = 8192  # bytes to prefetch: what memory delivers to a core in the time that it takes to answer


cdef inline void quantised_tile(
    int kind, int tokens, const uint8_t* strip, const Block* x, int block_count, float* out
) noexcept nogil:
    cdef vf totals[TILE][PANELS]
    cdef const uint8_t* header = strip
    cdef int block, half, line, p, t
    for t in range(tokens):
        for p in range(PANELS):
            totals[t][p] = floats(0)
    for block in range(block_count):
        if header_bytes(kind) and block % GROUP == 0:
            header = strip
            strip += header_bytes(kind) * STRIP
            prefetch(header + AHEAD)
            prefetch(header + AHEAD + LINE)
        for line in range(parts(block_bytes(kind) * STRIP, LINE)):
            prefetch(strip + AHEAD + line * LINE)
        for half in range(scales(kind)):
            add_block(kind, tokens, header, strip, half, x, totals)
        strip += block_bytes(kind) * STRIP
        x += TILE
    for t in range(tokens):
        for p in range(PANELS):
            store_floats(out + t * BAND + p * LANES, totals[t][p])


cdef inline void add_block(
    int kind, int tokens, const uint8_t* header, const uint8_t* block, int half, const Block* x, vf[PANELS]* totals
) noexcept nogil:
    """Add the products of the weights that share one scale."""
    cdef bint narrow = HAS_NARROW_DOT and bits(kind) == 4
    cdef vi sums[TILE][PANELS]
    cdef vi quants[PANELS]
    cdef vf scale, offset
    cdef int step, quad, p, t
    for t in range(tokens):
        for p in range(PANELS):
            sums[t][p] = ints(0)
            if not narrow:
                sums[t][p] = zero_correction(kind, &x[t], half)
    for step in range(QUADS // scales(kind)):
        quad = half * 4 + step if scales(kind) == 2 else step // 2 + step % 2 * 4  # a word's two nibbles in turn
        for p in range(PANELS):
            quants[p] = load_quad(kind, block, p, quad)
        for t in range(tokens):
            for p in range(PANELS):
                if narrow:
                    sums[t][p] = dot_narrow(sums[t][p], quants[p], ints(x[t].quads[quad]))
                elif bits(kind) == 8:
                    sums[t][p] = dot_bytes(sums[t][p], quants[p], ints(x[t].quads[quad]))
                else:
                    sums[t][p] = dot(sums[t][p], quants[p], ints(x[t].quads[quad]))
    for p in range(PANELS):
        scale = load_scale(kind, header, block, p, half)
        for t in range(tokens):
            if narrow:
                sums[t][p] = widen(sums[t][p]) + zero_correction(kind, &x[t], half)
            totals[t][p] = multiply_add(to_floats(sums[t][p]), scale * floats(x[t].scale), totals[t][p])
        if has_offset(kind):
            offset = load_offset(kind, header, block, p)
            for t in range(tokens):
                totals[t][p] = multiply_add(offset, floats(x[t].total), totals[t][p])


cdef inline vi zero_correction(int kind, const Block* x, int half) noexcept nogil:
    """What turns the sum of quant * x into the sum of (quant - zero) * x."""
    cdef vi minus_sum = ints(x.minus_sum)
    if scales(kind) == 2 and half == 0:
        minus_sum = ints(x.minus_first_half)
    elif scales(kind) == 2:
        minus_sum -= ints(x.minus_first_half)
    return minus_sum * ints(zero(kind))


cdef inline void quantised_tiles(
    int kind, const uint8_t* strip, const Input* x, int first, int count, float* out
) noexcept nogil:
    cdef const Block* blocks
    cdef int done = 0
    while done < count:
        blocks = block_at(x, first + done, 0)
        if count - done > TILE // 2:
            quantised_tile(kind, TILE, strip, blocks, x.block_count, out + done * BAND)
        elif count - done > 1:
            quantised_tile(kind, TILE // 2, strip, blocks, x.block_count, out + done * BAND)
        else:
            quantised_tile(kind, 1, strip, blocks, x.block_count, out + done * BAND)
        done += TILE


cdef inline void float_tile(int kind, int tokens, const uint8_t* strip, int columns, Rows x, Rows out) noexcept nogil:
    cdef vf totals[TILE][PANELS]
    cdef vf weights[PANELS]
    cdef int column, line, p, t
    for t in range(tokens):
        for p in range(PANELS):
            totals[t][p] = floats(0)
    for column in range(columns):
        for line in range(parts(STRIP * bits(kind) // 8, LINE)):
            prefetch(strip + AHEAD + line * LINE)
        for p in range(PANELS):
            weights[p] = load_column(kind, strip, p)
        for t in range(tokens):
            for p in range(PANELS):
                totals[t][p] = multiply_add(weights[p], floats(row(x, t)[column]), totals[t][p])
        strip += STRIP * bits(kind) // 8
    for t in range(tokens):
        for p in range(PANELS):
            store_floats(row(out, t) + p * LANES, totals[t][p])


cdef inline void float_tiles(int kind, const uint8_t* strip, int columns, Rows x, int count, Rows out) noexcept nogil:
    while count > 0:
        if count > TILE // 2:
            float_tile(kind, TILE, strip, columns, x, out)
        elif count > 1:
            float_tile(kind, TILE // 2, strip, columns, x, out)
        else:
            float_tile(kind, 1, strip, columns, x, out)
        x.first, out.first = row(x, TILE), row(out, TILE)
        count -= TILE


cdef void multiply_f16(const void* strip, int columns, Rows x, int count, Rows out) noexcept nogil:
    """Also attention's two products, since the cache is laid out in strips."""
    float_tiles(F16, <uint8_t*>strip, columns, x, count, out)


cdef void multiply_strip(
    int kind, const uint8_t* strip, const Input* x, int first, int count, float* out
) noexcept nogil:
    """For `count` tokens from `first`, which starts a tile. Each token's results lie BAND after the last one's."""
    cdef Rows values = Rows(row(x.values, first), x.values.stride)
    if kind == F32:
        float_tiles(F32, strip, x.block_count * BLOCK, values, count, Rows(out, BAND))
    elif kind == BF16:
        float_tiles(BF16, strip, x.block_count * BLOCK, values, count, Rows(out, BAND))
    elif kind == F16:
        multiply_f16(strip, x.block_count * BLOCK, values, count, Rows(out, BAND))
    elif kind == Q4_0:
        quantised_tiles(Q4_0, strip, x, first, count, out)
    elif kind == Q4_1:
        quantised_tiles(Q4_1, strip, x, first, count, out)
    elif kind == Q5_0:
        quantised_tiles(Q5_0, strip, x, first, count, out)
    elif kind == Q5_1:
        quantised_tiles(Q5_1, strip, x, first, count, out)
    elif kind == Q8_0:
        quantised_tiles(Q8_0, strip, x, first, count, out)
    elif kind == Q4_K:
        quantised_tiles(Q4_K, strip, x, first, count, out)
    elif kind == Q5_K:
        quantised_tiles(Q5_K, strip, x, first, count, out)
    else:
        quantised_tiles(Q6_K, strip, x, first, count, out)
