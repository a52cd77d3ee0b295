# The steps that read weights.

cdef enum:
    CHUNK = 128  # tokens whose activations stay in the second-level cache while the weights go by
    PIECE_BANDS = 4  # enough work to be worth asking for, and little enough that the workers finish together
    WAITING_BYTES = 256 << 10  # the most to prefetch at barriers; it has to stay in the second-level cache
    MOST_FUSED = 3  # Q, K and V


cdef void multiply_band(
    const Weights* weights, int band, const Input* x, int first, int count,
    const Pass* batch, float* scratch, float* out,
) noexcept nogil:
    """out[token][BAND], for up to CHUNK tokens from `first`."""
    cdef const uint8_t* strip
    cdef int rows = BAND, columns = x.block_count * BLOCK, stride = x.values.stride, s, t, v
    cdef float one = 1, nothing = 0
    for s in range(BAND // STRIP):
        strip = strip_at(weights, band * BAND + s * STRIP)
        if batch.sgemm:
            expand_strip(weights.kind, strip, x.block_count, scratch + s * STRIP, BAND)
        else:
            multiply_strip(weights.kind, strip, x, first, count, out + s * STRIP)
    if batch.sgemm:
        batch.sgemm(
            b"N", b"N", &rows, &count, &columns, &one, scratch, &rows, row(x.values, first), &stride,
            &nothing, out, &rows,
        )
    if weights.bias:
        for t in range(count):
            add_band(out + t * BAND, out + t * BAND, weights.bias + band * BAND)


cdef inline void add_band(float* to, const float* a, const float* b) noexcept nogil:
    cdef int v
    for v in range(VECTORS):
        store_floats(to + v * LANES, load_floats(a + v * LANES) + load_floats(b + v * LANES))


cdef class Product(Step):
    """Shares out bands of rows and chunks of tokens.

    For few tokens each worker takes one long run of bands, which it can prefetch without a break. For many, the pieces
    are small, and in the order of the tokens, so that a token's activations mostly stay with one worker.
    """

    cdef Input x
    cdef Weights matrices[MOST_FUSED]
    cdef int bands

    cdef void work(self, Worker* worker, const Pass* batch) noexcept nogil:
        cdef int runs = worker.count if batch.count <= FEW_TOKENS else parts(self.bands, PIECE_BANDS)
        cdef int pieces = runs * parts(batch.count, CHUNK)
        cdef int band, first, run, piece = next_piece(worker, pieces)
        while piece >= 0:
            first, run = piece // runs * CHUNK, piece % runs
            for band in range(boundary(self.bands, run, runs), boundary(self.bands, run + 1, runs)):
                self.band(band, first, min(<int>CHUNK, batch.count - first), batch, row(batch.scratch, worker.index))
            piece = next_piece(worker, pieces)

    cdef bint announce(self, Worker* worker, const Pass* batch) noexcept nogil:
        cdef int band = boundary(self.bands, worker.index, worker.count)
        cdef const Weights* weights = &self.matrices[self.locate(&band)]
        worker.upcoming = <char*>strip_at(weights, band * BAND)
        worker.upcoming_end = worker.upcoming + (WAITING_BYTES if batch.count <= FEW_TOKENS else 0)
        return True

    @cython.final
    cdef int locate(self, int* band) noexcept nogil:
        """Which matrix has this band. The band's number becomes its number in that matrix."""
        cdef int index = 0
        while band[0] >= self.matrices[index].bands:
            band[0] -= self.matrices[index].bands
            index += 1
        return index

    cdef void band(self, int band, int first, int count, const Pass* batch, float* scratch) noexcept nogil:
        pass

    cdef reads(self, Activations x):
        self.x = x.input
        self.scratch = (2 * CHUNK + x.input.block_count * BLOCK) * BAND  # two bands of results, and one of weights


@cython.final
cdef class Project(Product):
    """Each matrix times `x`, written to its array of `outs`, or added to it."""

    cdef Rows outs[MOST_FUSED]
    cdef bint add

    def __init__(self, Activations x, matrices, outs, bint add=False):
        self.arrays, self.add = (x, matrices, outs), add
        self.reads(x)
        for index in range(min(len(matrices), MOST_FUSED)):
            self.matrices[index], self.outs[index] = (<Matrix?>matrices[index]).weights, rows_of(outs[index])
            self.bands += self.matrices[index].bands

    cdef void band(self, int band, int first, int count, const Pass* batch, float* scratch) noexcept nogil:
        cdef int t, index = self.locate(&band)
        cdef float* out
        for t in range(count):  # in the cache by the time that the results are
            prefetch(row(self.outs[index], first + t) + band * BAND)
            prefetch(row(self.outs[index], first + t) + band * BAND + LINE // sizeof(float))
        multiply_band(&self.matrices[index], band, &self.x, first, count, batch, scratch + CHUNK * BAND, scratch)
        for t in range(count):
            out = row(self.outs[index], first + t) + band * BAND
            if self.add:
                add_band(out, out, scratch + t * BAND)
            else:
                memcpy(out, scratch + t * BAND, BAND * sizeof(float))


@cython.final
cdef class Gate(Product):
    """SwiGLU: silu(gate x) * (up x)."""

    cdef Input out

    def __init__(self, Activations x, Matrix gate, Matrix up, Activations out):
        self.arrays = x, gate, up, out
        self.reads(x)
        self.matrices[0], self.matrices[1] = gate.weights, up.weights
        self.out, self.bands = out.input, gate.weights.bands

    cdef void band(self, int band, int first, int count, const Pass* batch, float* scratch) noexcept nogil:
        cdef float* gates = scratch
        cdef float* ups = gates + CHUNK * BAND
        cdef int t, v
        for t in range(count):
            prefetch(block_at(&self.out, first + t, band))
        multiply_band(&self.matrices[0], band, &self.x, first, count, batch, ups + CHUNK * BAND, gates)
        multiply_band(&self.matrices[1], band, &self.x, first, count, batch, ups + CHUNK * BAND, ups)
        for v in range(count * VECTORS):  # apart from the next loop: the CPU overlaps short chains better
            store_floats(gates + v * LANES, silu(load_floats(gates + v * LANES)) * load_floats(ups + v * LANES))
        for t in range(count):
            put(&self.out, batch, first + t, band, gates + t * BAND)


@cython.final
cdef class Embed(Step):
    """Each token's row of a matrix. It reads the same layout as a product, so tied embeddings are stored once."""

    cdef Weights table
    cdef Rows out

    def __init__(self, Matrix table, out):
        self.arrays = table, out
        self.table, self.out = table.weights, rows_of(out)
        self.scratch = self.table.block_count * BLOCK * STRIP

    cdef void token(self, int token, const Pass* batch, float* scratch) noexcept nogil:
        cdef int column, wanted = batch.tokens[token]
        cdef float* out = row(self.out, token)
        expand_strip(self.table.kind, strip_at(&self.table, wanted), self.table.block_count, scratch, STRIP)
        for column in range(self.table.block_count * BLOCK):
            out[column] = scratch[column * STRIP + wanted % STRIP]
