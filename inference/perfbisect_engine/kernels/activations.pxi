# The input of a matrix product, and the element-wise arithmetic that makes it.

cdef struct Block:
    # BLOCK activations, each rounded to a multiple of `scale`. The sums take a weight's offset out of the inner loop.
    int32_t quads[QUADS]  # four signed bytes each
    float scale
    float total  # of the rounded activations
    int32_t minus_sum  # of the bytes
    int32_t minus_first_half

cdef struct Input:
    Rows values
    Block* blocks  # [tile][block][token of the tile], the order in which a tile reads them
    int block_count  # in a row
    bint for_floats  # whether weights that are floats read it
    bint for_quants

BLOCK_BYTES = sizeof(Block)
TILE_TOKENS = TILE


cdef class Activations:
    """A row for each token, in the forms that its readers need. Both arrays hold whole tiles of tokens."""

    cdef Input input
    cdef object arrays

    def __init__(self, int width, values, blocks, bint for_floats, bint for_quants):
        self.arrays = values, blocks
        self.input = Input(rows_of(values), <Block*>rows_of(blocks).first, parts(width, BLOCK), for_floats, for_quants)


cdef inline Block* block_at(const Input* input, int token, int block) noexcept nogil:
    return input.blocks + (<Py_ssize_t>(token // TILE) * input.block_count + block) * TILE + token % TILE


cdef inline void put(const Input* input, const Pass* batch, int token, int block, const float* values) noexcept nogil:
    """Store one block of a token's activations."""
    if input.for_floats or batch.sgemm:
        memcpy(row(input.values, token) + block * BLOCK, values, BLOCK * sizeof(float))
    if input.for_quants and not batch.sgemm:
        quantise(values, block_at(input, token, block))


cdef inline void quantise(const float* values, Block* block) noexcept nogil:
    cdef int v
    cdef vi rounded, sums = ints(0)
    cdef vf sizes = floats(1e-30)  # so that the inverse of the scale is finite
    for v in range(VECTORS):
        sizes = larger(sizes, as_floats(load_ints(values + v * LANES) & ints(0x7FFFFFFF)))
    cdef float largest = largest_lane(sizes)
    cdef vf inverse = floats(<float>127 / largest)
    for v in range(VECTORS):
        rounded = nearest(load_floats(values + v * LANES) * inverse)
        store_i8(<uint8_t*>block.quads + v * LANES, rounded)
        sums += rounded << (0 if v * LANES < BLOCK // 2 else 16)  # one reduction then sums both halves
    cdef int32_t both = sum_ints(sums)
    cdef int32_t first = <int16_t>both
    cdef int32_t total = first + ((both - first) >> 16)
    block.scale = largest * <float>(1.0 / 127)
    block.total = block.scale * total
    block.minus_sum = -total
    block.minus_first_half = -first


cdef inline vf power_of_two(vf x) noexcept nogil:
    """Good to 3 parts in 10^7. Exponents are cut off at 60 either way, which keeps products from turning denormal."""
    x = smaller(floats(60), larger(floats(-60), x))
    cdef vi whole = nearest(x)
    cdef vf rest = x - to_floats(whole)
    cdef float terms[7]  # of the Taylor series; the compiler works them out
    cdef int n
    terms[0] = 1
    for n in range(1, 7):
        terms[n] = terms[n - 1] * M_LN2 / n
    cdef vf series = floats(terms[6])
    for n in range(5, -1, -1):
        series = multiply_add(series, rest, floats(terms[n]))
    return as_floats(as_ints(series) + (whole << 23))


cdef inline vf silu(vf x) noexcept nogil:
    return x / (floats(1) + power_of_two(x * floats(-M_LOG2E)))


@cython.final
cdef class Normalise(Step):
    """RMS norm."""

    cdef Rows x
    cdef const float* gains
    cdef int width
    cdef float epsilon
    cdef Input out

    def __init__(self, x, gains, int width, float epsilon, Activations out):
        self.arrays = x, gains, out
        self.x, self.gains, self.out = rows_of(x), rows_of(gains).first, out.input
        self.width, self.epsilon = width, epsilon

    cdef void token(self, int token, const Pass* batch, float* scratch) noexcept nogil:
        cdef const float* x = row(self.x, token)
        cdef float values[BLOCK]
        cdef vf value, squares = floats(0)
        cdef int at, block, v
        for v in range(self.out.block_count * VECTORS):
            value = load_floats(x + v * LANES)
            squares = multiply_add(value, value, squares)
        cdef vf scale = floats(1 / sqrtf(sum_floats(squares) / self.width + self.epsilon))
        for block in range(self.out.block_count):
            for v in range(VECTORS):
                at = block * BLOCK + v * LANES
                store_floats(values + v * LANES, load_floats(x + at) * scale * load_floats(self.gains + at))
            put(&self.out, batch, token, block, values)
