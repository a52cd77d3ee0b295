# Reading a matrix from a GGUF file into the layout that formats.pxi describes.

cdef enum:
    BAND = BLOCK  # rows that are computed together: a block of the next product's input
    READ_BYTES = 128 << 10  # at a time: worth a system call, and still in the second-level cache when it is repacked

cdef struct Weights:
    int kind
    int bands
    int block_count  # in a row
    Py_ssize_t row_bytes
    uint8_t* data
    const float* bias  # or NULL

cdef struct Loading:
    Weights weights
    int rows
    int columns
    int file
    long long offset
    Py_ssize_t row_bytes  # in the file
    int error

cdef struct Unpacked:
    # One block of one row.
    uint32_t quads[QUADS]
    uint16_t scale
    uint16_t offset
    uint16_t header[2]


cdef inline uint8_t* strip_at(const Weights* weights, Py_ssize_t row) noexcept nogil:
    return weights.data + row // STRIP * STRIP * weights.row_bytes


cdef inline uint32_t word_at(const uint8_t* at) noexcept nogil:
    cdef uint32_t word
    memcpy(&word, at, 4)
    return word


cdef inline void unpack_plain(int kind, const uint8_t* source, Unpacked* block) noexcept nogil:
    """In the file: scale, offset if any, a word of fifth bits if any, then bytes or nibbles."""
    cdef const uint8_t* quants = source + block_bytes(kind) - (BLOCK if kind == Q8_0 else BLOCK // 2)
    cdef uint32_t fifths
    cdef int quad
    block.scale, block.offset = (<uint16_t*>source)[0], (<uint16_t*>source)[1]
    for quad in range(QUADS):
        if kind == Q8_0:
            block.quads[quad] = word_at(quants + 4 * quad) ^ (<uint32_t>BYTE_ZERO * EACH_BYTE)
        else:
            block.quads[quad] = word_at(quants + quad % 4 * 4) >> (quad // 4 * 4) & 0x0F * EACH_BYTE
        if bits(kind) == 5:
            fifths = word_at(quants - 4) >> (4 * quad) & 0x0F
            block.quads[quad] |= (fifths * 0x00204081 & EACH_BYTE) << 4  # the product moves bit n to bit 8n


cdef inline void unpack_q45k(int kind, const uint8_t* group, int index, Unpacked* block) noexcept nogil:
    """In the file: two factors, 12 bytes of 6-bit scales and minima, 32 bytes of fifth bits if any, then nibbles."""
    cdef const uint8_t* sixes = group + 4 + index % 4
    cdef const uint8_t* nibbles = group + (48 if kind == Q5_K else 16) + index // 2 * BLOCK
    cdef int quad, scale = sixes[0] & 63, minimum = sixes[4] & 63
    if index >= 4:
        scale = sixes[8] & 15 | sixes[0] >> 6 << 4
        minimum = sixes[8] >> 4 | sixes[4] >> 6 << 4
    block.scale = scale | <uint8_t>-minimum << 8
    memcpy(block.header, group, 4)
    for quad in range(QUADS):
        block.quads[quad] = word_at(nibbles + 4 * quad) >> (index % 2 * 4) & 0x0F * EACH_BYTE
        if kind == Q5_K:
            block.quads[quad] |= (word_at(group + 16 + 4 * quad) >> index & EACH_BYTE) << 4


cdef inline void unpack_q6k(const uint8_t* group, int index, Unpacked* block) noexcept nogil:
    """In the file: 128 bytes of nibbles, 64 of high bits, 16 signed scales, then their factor."""
    cdef const uint8_t* nibbles = group + index // 4 * 64 + index % 2 * BLOCK
    cdef const uint8_t* highs = group + 128 + index // 4 * BLOCK
    cdef int quad
    block.scale, block.header[0] = (<uint16_t*>(group + 192))[index], (<uint16_t*>(group + 208))[0]
    for quad in range(QUADS):
        block.quads[quad] = word_at(nibbles + 4 * quad) >> (index % 4 // 2 * 4) & 0x0F * EACH_BYTE
        block.quads[quad] |= (word_at(highs + 4 * quad) >> (index % 4 * 2) & 3 * EACH_BYTE) << 4


cdef inline void store_block(int kind, const Unpacked* block, uint8_t* to, int lane) noexcept nogil:
    cdef uint32_t words[QUADS]
    cdef uint16_t* halves = <uint16_t*>(to + 4 * bits(kind) * STRIP) + lane
    cdef int quad, word, extra = bits(kind) - 4
    for quad in range(QUADS):
        words[quad] = block.quads[quad] if kind == Q8_0 else 0
    for quad in range(0 if kind == Q8_0 else QUADS):
        words[quad % 4] |= (block.quads[quad] & 0x0F * EACH_BYTE) << (quad // 4 * 4)
        if extra:
            words[4 + quad * extra // 8] |= (block.quads[quad] >> 4 & 3 * EACH_BYTE) << (quad * extra % 8)
    for word in range(bits(kind)):
        (<uint32_t*>to)[word * STRIP + lane] = words[word]
    halves[0] = block.scale
    if has_offset(kind) and not header_bytes(kind):
        halves[STRIP] = block.offset


cdef inline void pack_quants(int kind, const Loading* job, const uint8_t* rows, int count, uint8_t* to) noexcept nogil:
    cdef Py_ssize_t group_bytes = job.row_bytes * GROUP // job.weights.block_count
    cdef Unpacked unpacked
    cdef const uint8_t* source
    cdef uint16_t* header = NULL
    cdef int block, lane, factor
    for block in range(job.weights.block_count):
        if block % GROUP == 0:
            header = <uint16_t*>to
            to += header_bytes(kind) * STRIP
        for lane in range(count):
            source = rows + lane * job.row_bytes
            if kind == Q6_K:
                unpack_q6k(source + block // GROUP * group_bytes, block % GROUP, &unpacked)
            elif header_bytes(kind):
                unpack_q45k(kind, source + block // GROUP * group_bytes, block % GROUP, &unpacked)
            else:
                unpack_plain(kind, source + block * block_bytes(kind), &unpacked)
            store_block(kind, &unpacked, to, lane)
            for factor in range(header_bytes(kind) // 2):
                header[factor * STRIP + lane] = unpacked.header[factor]
        to += block_bytes(kind) * STRIP


cdef inline void pack_floats(int size, const Loading* job, const uint8_t* rows, int count, uint8_t* to) noexcept nogil:
    cdef Py_ssize_t column, lane, row_bytes = job.row_bytes
    for column in range(job.columns):
        for lane in range(count):
            memcpy(to + (column * STRIP + lane) * size, rows + lane * row_bytes + column * size, size)


cdef void pack_strip(const Loading* job, const uint8_t* rows, int count, uint8_t* to) noexcept nogil:
    cdef int kind = job.weights.kind
    if kind == F32:
        pack_floats(4, job, rows, count, to)
    elif is_float(kind):
        pack_floats(2, job, rows, count, to)
    elif kind == Q4_0:
        pack_quants(Q4_0, job, rows, count, to)
    elif kind == Q4_1:
        pack_quants(Q4_1, job, rows, count, to)
    elif kind == Q5_0:
        pack_quants(Q5_0, job, rows, count, to)
    elif kind == Q5_1:
        pack_quants(Q5_1, job, rows, count, to)
    elif kind == Q8_0:
        pack_quants(Q8_0, job, rows, count, to)
    elif kind == Q4_K:
        pack_quants(Q4_K, job, rows, count, to)
    elif kind == Q5_K:
        pack_quants(Q5_K, job, rows, count, to)
    else:
        pack_quants(Q6_K, job, rows, count, to)


cdef void load_share(Worker* worker, void* argument) noexcept nogil:
    """The file is read, not mapped: it never counts as our memory, and one that shrinks gives an error, not SIGBUS."""
    cdef Loading* job = <Loading*>argument
    cdef int first = boundary(job.weights.bands, worker.index, worker.count) * BAND
    cdef int end = min(job.rows, boundary(job.weights.bands, worker.index + 1, worker.count) * BAND)
    cdef int count, strip, at_once = max(1, READ_BYTES // (STRIP * job.row_bytes)) * STRIP
    cdef Py_ssize_t got
    cdef uint8_t* rows = <uint8_t*>malloc(at_once * job.row_bytes)
    if rows == NULL:
        job.error = ENOMEM
        return
    while first < end:
        count = min(at_once, end - first)
        got = pread(job.file, rows, count * job.row_bytes, job.offset + first * job.row_bytes)
        if got != count * job.row_bytes:
            job.error = errno if got < 0 else EIO
            break
        for strip in range(parts(count, STRIP)):
            pack_strip(
                job, rows + strip * STRIP * job.row_bytes, min(<int>STRIP, count - strip * STRIP),
                strip_at(&job.weights, first + strip * STRIP),
            )
        first += count
    free(rows)


cdef class Matrix:
    """Weights of a GGUF type. Rows and columns are padded with zeros to whole bands and blocks."""

    cdef Weights weights
    cdef object arrays
    cdef readonly int rows, columns
    cdef readonly Py_ssize_t size  # in bytes
    cdef readonly bint quantised

    def __init__(self, int kind, int rows, int columns):
        cdef Py_ssize_t blocks = parts(columns, BLOCK)
        cdef Py_ssize_t row_bytes = blocks * block_bytes(kind) + blocks // GROUP * header_bytes(kind)
        self.weights = Weights(kind, parts(rows, BAND), blocks, row_bytes, NULL, NULL)
        self.rows, self.columns, self.quantised = rows, columns, not is_float(kind)
        self.size = self.weights.bands * BAND * row_bytes

    def load(self, Team team, int file, long long offset, Py_ssize_t row_bytes, storage, bias):
        """Fill `storage`, which is `size` bytes of zeros. Returns the number of the error, or 0."""
        self.arrays = storage, bias
        self.weights.data, self.weights.bias = <uint8_t*>rows_of(storage).first, rows_of(bias).first
        cdef Loading job = Loading(self.weights, self.rows, self.columns, file, offset, row_bytes, 0)
        with nogil:
            team.run(load_share, &job)
        return job.error
