# The steps that read weights.

cdef enum:
    PIECE_BANDS = 4  # enough work to be worth asking for, and little enough that the workers finish together
    WAITING_BYTES = 256 << 10  # the most to prefetch at barriers; it has to stay in the second-level cache
    MOST_FUSED = 3  # Q, K and V


cdef struct Band:
    # A band of rows times up to CHUNK tokens.
    const Weights* weights
    int index
    const Input* x
    int first  # token
    int count
    Rows out  # from the band's first column, and the first token's row
    bint add  # to what `out` holds
    const uint8_t* following  # the weights that this worker will read next


cdef void multiply_band(const Band* band, const Pass* batch, float* scratch) noexcept nogil:
    cdef const Input* x = band.x
    cdef int s, kind = band.weights.kind, rows = BAND, count = band.count, columns = x.block_count * BLOCK
    cdef int x_stride = x.values.stride, out_stride = band.out.stride
    cdef Rows values = Rows(row(x.values, band.first), x_stride)
    cdef float one = 1
    cdef Strip strip
    cdef const uint8_t* weights = fetch_band(band.weights, band.index, batch, scratch)
    cdef float* expanded = scratch + band_floats(band.weights)
    start_sums(band)
    for s in range(BAND // STRIP):
        strip.weights, strip.block_count = weights + s * STRIP * band.weights.row_bytes, x.block_count
        strip.end = strip.weights + STRIP * band.weights.row_bytes
        strip.following = strip.end if s + 1 < BAND // STRIP else weights if batch.from_file else band.following
        strip.out, strip.count = Rows(band.out.first + s * STRIP, out_stride), count
        if batch.sgemm:
            expand_strip(kind, strip.weights, x.block_count, expanded + s * STRIP, BAND)
        elif is_float(kind):
            add_float_products(kind, &strip, values)
        else:
            strip.x = block_at(x, form_for(kind), place_of(x, batch, band.first, 0))
            strip.x_stride = chunk_width(batch.count)
            add_quantised_products(kind, &strip)
    if batch.sgemm:
        batch.sgemm(
            b"N", b"N", &rows, &count, &columns, &one, expanded, &rows, values.first, &x_stride,
            &one, band.out.first, &out_stride,
        )


cdef inline void start_sums(const Band* band) noexcept nogil:
    cdef const float* bias = band.weights.bias
    cdef Rows out = band.out
    cdef vf start
    cdef int t, v
    for v in range(VECTORS if bias or not band.add else 0):
        start = load_floats(bias + band.index * BAND + v * LANES) if bias else floats(0)
        for t in range(band.count):
            store_floats(row(out, t) + v * LANES, start + load_floats(row(out, t) + v * LANES) if band.add else start)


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
        cdef int end, index, run, piece = next_piece(worker, pieces)
        cdef Input x = own_part(self.x, worker, batch)
        cdef Band band
        band.x = &x
        while piece >= 0:
            band.first, run = piece // runs * CHUNK, piece % runs
            band.count, end = min(<int>CHUNK, batch.count - band.first), boundary(self.bands, run + 1, runs)
            for index in range(boundary(self.bands, run, runs), end):
                band.index, band.following = index, self.start_of((index + 1) % self.bands)
                if index + 1 == end and batch.count <= FEW_TOKENS:
                    band.following = <uint8_t*>worker.upcoming
                self.multiply(band, batch, row(batch.scratch, worker.index))
            piece = next_piece(worker, pieces)

    cdef bint announce(self, Worker* worker, const Pass* batch) noexcept nogil:
        worker.upcoming = <char*>self.start_of(boundary(self.bands, worker.index, worker.count))
        worker.upcoming_end = worker.upcoming + (WAITING_BYTES if batch.count <= FEW_TOKENS else 0)
        return True

    @cython.final
    cdef const uint8_t* start_of(self, int band) noexcept nogil:
        cdef const Weights* weights = &self.matrices[self.locate(&band)]
        return band_at(weights, band)

    @cython.final
    cdef int locate(self, int* band) noexcept nogil:
        """Which matrix has this band. The band's number becomes its number in that matrix."""
        cdef int index = 0
        while band[0] >= self.matrices[index].bands:
            band[0] -= self.matrices[index].bands
            index += 1
        return index

    cdef void multiply(self, Band band, const Pass* batch, float* scratch) noexcept nogil:
        """`band` has yet to be told its weights and where its results go."""

    cdef reads(self, Activations x):
        self.x = x.input
        self.scratch = 2 * (CHUNK * BAND + band_floats(&self.matrices[0]))  # two bands of results, and two of weights


@cython.final
cdef class Project(Product):
    """Each matrix times `x`, written to its array of `outs`, or added to it."""

    cdef Rows outs[MOST_FUSED]
    cdef bint add

    def __init__(self, Activations x, matrices, outs, bint add=False):
        self.arrays, self.add = (x, matrices, outs), add
        for index in range(min(len(matrices), MOST_FUSED)):
            self.matrices[index], self.outs[index] = (<Matrix?>matrices[index]).weights, rows_of(outs[index])
            self.bands += self.matrices[index].bands
        self.reads(x)

    cdef void multiply(self, Band band, const Pass* batch, float* scratch) noexcept nogil:
        cdef int index = self.locate(&band.index)
        band.weights, band.add = &self.matrices[index], self.add
        band.out = Rows(row(self.outs[index], band.first) + band.index * BAND, self.outs[index].stride)
        multiply_band(&band, batch, scratch)


@cython.final
cdef class Gate(Product):
    """SwiGLU: silu(gate x) * (up x)."""

    cdef Input out
    cdef int form  # the first in which `out` is read

    def __init__(self, Activations x, Matrix gate, Matrix up, Activations out):
        self.arrays = x, gate, up, out
        self.matrices[0], self.matrices[1] = gate.weights, up.weights
        self.reads(x)
        self.out, self.bands = out.input, gate.weights.bands
        while self.form < FLOATS and not self.out.forms & 1 << self.form:
            self.form += 1

    cdef void multiply(self, Band band, const Pass* batch, float* scratch) noexcept nogil:
        cdef float* gates = scratch
        cdef float* ups = gates + CHUNK * BAND
        cdef const uint8_t* following = band.following
        cdef Py_ssize_t place = place_of(&self.out, batch, band.first, band.index)
        cdef Writer writer
        cdef int t, v
        band.weights, band.out, band.add = &self.matrices[0], Rows(gates, BAND), False
        band.following = band_at(&self.matrices[1], band.index)
        multiply_band(&band, batch, ups + CHUNK * BAND)
        band.weights, band.out.first, band.following = &self.matrices[1], ups, following
        multiply_band(&band, batch, ups + CHUNK * BAND)
        for t in range(band.count):  # apart from the next loop: the CPU overlaps short chains better
            prefetch(block_at(&self.out, self.form, place + t))
            for v in range(t * VECTORS, (t + 1) * VECTORS):
                store_floats(gates + v * LANES, silu(load_floats(gates + v * LANES)) * load_floats(ups + v * LANES))
        start_writing(&writer, &self.out, batch)
        for t in range(band.count):
            put(&writer, band.first + t, band.index, gates + t * BAND)
        flush(&writer)


@cython.final
cdef class Embed(Step):
    """Each token's row of a matrix. It reads the same layout as a product, so tied embeddings are stored once."""

    cdef Weights table
    cdef Rows out

    def __init__(self, Matrix table, out):
        self.arrays = table, out
        self.table, self.out = table.weights, rows_of(out)
        self.scratch = 2 * band_floats(&self.table)

    cdef void token(self, int token, const Pass* batch, float* scratch) noexcept nogil:
        cdef int column, wanted = batch.tokens[token]
        cdef float* out = row(self.out, token)
        cdef const uint8_t* band = fetch_band(&self.table, wanted // BAND, batch, scratch)
        cdef const uint8_t* strip = band + wanted % BAND // STRIP * STRIP * self.table.row_bytes
        cdef float* expanded = scratch + band_floats(&self.table)
        expand_strip(self.table.kind, strip, self.table.block_count, expanded, STRIP)
        for column in range(self.table.block_count * BLOCK):
            out[column] = expanded[column * STRIP + wanted % STRIP]
