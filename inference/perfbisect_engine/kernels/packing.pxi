# From the rows of a GGUF tensor to the strips that formats.pxi describes.
#
# A panel's rows are transposed first. From then on a lane is a row, as in the result, and the code reads as if there
# were only one. Places in a row are given in bytes.

cdef enum:
    # The most that the magnitudes in a block of Q16 add up to. Times LARGEST_SHORT, that cannot overflow 32 bits.
    LARGEST_SUM = 1 << 17
    GROUP_VECTORS = GROUP * BLOCK  # hold the transposed words of GROUP blocks of any type

cdef struct Unpacked:
    # One block.
    vi quads[QUADS]
    vi scale
    vi offset
    vi header  # both factors


cdef void read_panel(const uint8_t* rows, Py_ssize_t stride, int size, vi* words) noexcept nogil:
    """The first `size` bytes of LANES rows, and what follows them up to a whole vector."""
    cdef vi square[LANES]
    cdef int lane, part
    for part in range(parts(size, sizeof(vi))):
        for lane in range(LANES):
            square[lane] = load_ints(rows + lane * stride + part * sizeof(vi))
        transpose(square)
        for lane in range(LANES):
            words[part * LANES + lane] = square[lane]


cdef inline vi half_at(const vi* words, unsigned place) noexcept nogil:
    return (words[place // 4] >> <int>(place % 4 * 8)) & ints(0xFFFF)


cdef inline vi byte_at(const vi* words, unsigned place) noexcept nogil:
    return half_at(words, place) & ints(0xFF)


cdef inline vi word_at(const vi* words, unsigned place) noexcept nogil:
    if place % 4:
        return half_at(words, place) | words[place // 4 + 1] << 16
    return words[place // 4]


cdef inline vi of_each_byte(vi word, int first_bit, int mask) noexcept nogil:
    return (word >> first_bit) & ints(mask * EACH_BYTE)


cdef inline void unpack_plain(int kind, const vi* words, int index, Unpacked* block) noexcept nogil:
    """In the file: scale, offset if any, a word of fifth bits if any, then bytes or nibbles."""
    cdef int quad, start = index * block_bytes(kind)
    cdef int quants = start + block_bytes(kind) - (BLOCK if kind == Q8_0 else BLOCK // 2)
    cdef vi fifths
    block.scale, block.offset = half_at(words, start), half_at(words, start + 2)
    for quad in range(QUADS):
        if kind == Q8_0:
            block.quads[quad] = word_at(words, quants + 4 * quad) ^ ints(<uint32_t>BYTE_ZERO * EACH_BYTE)
        else:
            block.quads[quad] = of_each_byte(word_at(words, quants + quad % 4 * 4), quad // 4 * 4, 0x0F)
        if bits(kind) == 5:
            fifths = (word_at(words, quants - 4) >> (4 * quad)) & ints(0x0F)
            block.quads[quad] |= of_each_byte(fifths * ints(0x00204081), 0, 1) << 4  # the product moves bit n to 8n


cdef inline void unpack_q45k(int kind, const vi* words, int index, Unpacked* block) noexcept nogil:
    """In the file: two factors, 12 bytes of 6-bit scales and minima, 32 bytes of fifth bits if any, then nibbles."""
    cdef int quad, sixes = 4 + index % 4, nibbles = (48 if kind == Q5_K else 16) + index // 2 * BLOCK
    cdef vi scale = byte_at(words, sixes), minimum = byte_at(words, sixes + 4), low = byte_at(words, sixes + 8)
    if index < 4:
        scale, minimum = scale & ints(63), minimum & ints(63)
    else:
        scale = low & ints(15) | scale >> 6 << 4
        minimum = low >> 4 | minimum >> 6 << 4
    block.scale = scale | -minimum << 8
    block.header = words[0]
    for quad in range(QUADS):
        block.quads[quad] = of_each_byte(word_at(words, nibbles + 4 * quad), index % 2 * 4, 0x0F)
        if kind == Q5_K:
            block.quads[quad] |= of_each_byte(word_at(words, 16 + 4 * quad), index, 1) << 4


cdef inline void unpack_q6k(const vi* words, int index, Unpacked* block) noexcept nogil:
    """In the file: 128 bytes of nibbles, 64 of high bits, 16 signed scales, then their factor."""
    cdef int quad, nibbles = index // 4 * 64 + index % 2 * BLOCK, highs = 128 + index // 4 * BLOCK
    block.scale, block.header = half_at(words, 192 + 2 * index), half_at(words, 208)
    for quad in range(QUADS):
        block.quads[quad] = of_each_byte(word_at(words, nibbles + 4 * quad), index % 4 // 2 * 4, 0x0F)
        block.quads[quad] |= of_each_byte(word_at(words, highs + 4 * quad), index % 4 * 2, 3) << 4


cdef inline void store_block(int kind, const Unpacked* block, uint8_t* to, int panel) noexcept nogil:
    cdef vi words[QUADS]
    cdef uint16_t* halves = <uint16_t*>(to + 4 * bits(kind) * STRIP) + panel * LANES
    cdef int quad, word, extra = bits(kind) - 4
    for quad in range(QUADS):
        words[quad] = block.quads[quad] if kind == Q8_0 else ints(0)
    for quad in range(0 if kind == Q8_0 else QUADS):
        words[quad % 4] |= of_each_byte(block.quads[quad], 0, 0x0F) << (quad // 4 * 4)
        if extra:
            words[4 + quad * extra // 8] |= of_each_byte(block.quads[quad], 4, 3) << (quad * extra % 8)
    for word in range(bits(kind)):
        store_ints(<uint32_t*>to + word * STRIP + panel * LANES, words[word])
    store_u16(halves, block.scale)
    if has_offset(kind) and not header_bytes(kind):
        store_u16(halves + STRIP, block.offset)


cdef inline void pack_quants(int kind, const vi* words, int blocks, uint8_t* to, int panel) noexcept nogil:
    cdef Unpacked unpacked
    cdef int block, factor
    for block in range(blocks):
        if kind == Q6_K:
            unpack_q6k(words, block, &unpacked)
        elif header_bytes(kind):
            unpack_q45k(kind, words, block, &unpacked)
        else:
            unpack_plain(kind, words, block, &unpacked)
        store_block(kind, &unpacked, to + (header_bytes(kind) + block * block_bytes(kind)) * STRIP, panel)
        for factor in range(header_bytes(kind) // 2):
            store_u16(<uint16_t*>to + factor * STRIP + panel * LANES, unpacked.header >> (16 * factor))


cdef void pack_floats(int kind, const vi* words, int columns, uint8_t* to, int panel) noexcept nogil:
    cdef int column
    cdef vi value
    for column in range(parts(columns, BLOCK) * BLOCK):
        value = ints(0) if column >= columns else words[column] if kind == F32 else half_at(words, 2 * column)
        if kind == F32:
            store_ints(<uint32_t*>to + column * STRIP + panel * LANES, value)
        else:
            store_u16(<uint16_t*>to + column * STRIP + panel * LANES, value)


cdef inline void pack_q16(int kind, const vi* words, int columns, uint8_t* to, int panel) noexcept nogil:
    """One block. Its step is a power of two, so a weight keeps every bit that is worth a step or more."""
    cdef uint16_t halves[LANES]
    cdef vf weights[BLOCK]
    cdef vf largest = floats(1e-30), total = floats(0)
    cdef vi low, high
    cdef int column, pair
    for column in range(BLOCK):
        store_u16(halves, half_at(words, 2 * column) if column < columns else ints(0))
        weights[column] = load_column(kind, <uint8_t*>halves, 0)
        largest, total = larger(largest, magnitude(weights[column])), total + magnitude(weights[column])
    # The least step that keeps both within their bounds, with room for each weight to round up.
    cdef vf least = larger(largest * floats(1.0 / 32767), total * floats(1.0 / (LARGEST_SUM - BLOCK)))
    cdef vf step = next_above(least, 0), inverse = floats(1) / step
    for pair in range(BLOCK // 2):
        low, high = nearest(weights[2 * pair] * inverse), nearest(weights[2 * pair + 1] * inverse)
        store_ints(<uint32_t*>to + pair * STRIP + panel * LANES, low & ints(0xFFFF) | high << 16)
    store_u16(<uint16_t*>to + BLOCK * STRIP + panel * LANES, as_ints(step) >> 16)


cdef void pack_group(int source, int kind, const vi* words, int columns, uint8_t* to, int panel) noexcept nogil:
    """Up to GROUP blocks, which are of the type `source` in the file and of `kind` in memory."""
    cdef int block, blocks = parts(columns, BLOCK)
    if HAS_PAIR_DOT and kind == Q16:
        for block in range(blocks):
            pack_q16(
                F16 if source == F16 else BF16, words + block * BLOCK // 2, columns - block * BLOCK,
                to + block * block_bytes(Q16) * STRIP, panel,
            )
    elif is_float(kind):
        pack_floats(kind, words, columns, to, panel)
    elif kind == Q4_0:
        pack_quants(Q4_0, words, blocks, to, panel)
    elif kind == Q4_1:
        pack_quants(Q4_1, words, blocks, to, panel)
    elif kind == Q5_0:
        pack_quants(Q5_0, words, blocks, to, panel)
    elif kind == Q5_1:
        pack_quants(Q5_1, words, blocks, to, panel)
    elif kind == Q8_0:
        pack_quants(Q8_0, words, blocks, to, panel)
    elif kind == Q4_K:
        pack_quants(Q4_K, words, blocks, to, panel)
    elif kind == Q5_K:
        pack_quants(Q5_K, words, blocks, to, panel)
    else:
        pack_quants(Q6_K, words, blocks, to, panel)
