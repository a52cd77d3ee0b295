# Reading a matrix from a GGUF file into the layout that formats.pxi describes.
#
# The file is read, not mapped: it never counts as our memory, and one that shrinks gives an error, not SIGBUS.

cdef extern from "files.h" nogil:
    Py_ssize_t read_at(int file, void* to, size_t size, long long offset)

cdef extern from "team.h" nogil:
    unsigned shared_add(unsigned* at, int amount)

cdef enum:
    BAND = BLOCK  # rows that are computed together: a block of the next product's input

cdef struct Source:
    # A matrix as its file has it.
    int kind
    int rows
    int columns
    Py_ssize_t row_bytes
    int file
    long long offset

cdef struct Weights:
    int kind
    int bands
    int block_count  # in a row
    Py_ssize_t row_bytes
    uint8_t* data
    const float* bias  # or NULL
    const Source* source


cdef inline uint8_t* band_at(const Weights* weights, Py_ssize_t band) noexcept nogil:
    return weights.data + band * BAND * weights.row_bytes


cdef inline Py_ssize_t bytes_in_row(int kind, Py_ssize_t blocks) noexcept nogil:
    return blocks * block_bytes(kind) + blocks // GROUP * header_bytes(kind)


cdef inline Py_ssize_t band_floats(const Weights* weights) noexcept nogil:
    """Room for a band in any form, and for the vector that is read past its end."""
    return <Py_ssize_t>BAND * weights.block_count * BLOCK + LINE


cdef void pack_strip(const Weights* weights, const uint8_t* rows, uint8_t* to) noexcept nogil:
    cdef const Source* source = weights.source
    cdef vi words[GROUP_VECTORS]
    cdef int columns, group, panel
    cdef int size = source.row_bytes * (GROUP * BLOCK) // source.columns  # of a group, in the file
    for group in range(parts(weights.block_count, GROUP)):
        columns = min(<int>(GROUP * BLOCK), source.columns - group * GROUP * BLOCK)
        for panel in range(PANELS):
            read_panel(
                rows + panel * LANES * source.row_bytes + group * size, source.row_bytes,
                size * columns // (GROUP * BLOCK), words,
            )
            pack_group(source.kind, weights.kind, words, columns, to, panel)
        to += bytes_in_row(weights.kind, GROUP) * STRIP


cdef void read_band(const Weights* weights, int band, const Pass* batch, float* scratch, uint8_t* to) noexcept nogil:
    """`scratch` holds the band as the file has it meanwhile. What cannot be read becomes zeros, and is counted."""
    cdef const Source* source = weights.source
    cdef uint8_t* rows = <uint8_t*>scratch
    cdef Py_ssize_t size = min(<int>BAND, source.rows - band * BAND) * source.row_bytes
    cdef int strip
    if read_at(source.file, rows, size, source.offset + band * BAND * source.row_bytes) != size:
        shared_add(batch.failed_reads, 1)
        size = 0
    memset(rows + size, 0, BAND * source.row_bytes - size)
    for strip in range(BAND // STRIP):
        pack_strip(weights, rows + strip * STRIP * source.row_bytes, to + strip * STRIP * weights.row_bytes)


cdef inline const uint8_t* fetch_band(
    const Weights* weights, int band, const Pass* batch, float* scratch
) noexcept nogil:
    """From memory, or else from the file by way of two `band_floats` of `scratch`. The second is then free again."""
    if not batch.from_file:
        return band_at(weights, band)
    read_band(weights, band, batch, scratch + band_floats(weights), <uint8_t*>scratch)
    return <uint8_t*>scratch


cdef class Matrix:
    """Weights of a GGUF type. Rows and columns are padded with zeros to whole bands and blocks.

    An `exact` matrix is never rounded to Q16.
    """

    cdef Weights weights
    cdef Source source
    cdef object arrays
    cdef readonly int rows, columns
    cdef readonly int form  # of the activations that it multiplies
    cdef readonly Py_ssize_t size  # in bytes
    cdef readonly int operand_bits  # of the numbers that its products multiply

    def __init__(self, int kind, int rows, int columns, bint exact=False):
        cdef Py_ssize_t blocks = parts(columns, BLOCK)
        self.source = Source(kind, rows, columns, 0, -1, 0)
        if HAS_PAIR_DOT and bits(kind) == 16 and not exact:
            kind = Q16
        self.weights = Weights(kind, parts(rows, BAND), blocks, bytes_in_row(kind, blocks), NULL, NULL, &self.source)
        self.rows, self.columns, self.form = rows, columns, form_for(kind)
        self.operand_bits = 32 if is_float(kind) else max(8, bits(kind))
        self.size = self.weights.bands * BAND * self.weights.row_bytes

    def place(self, int file, long long offset, Py_ssize_t row_bytes, storage, bias):
        """Say where it lies in an open file, and where `Load` is to put its `size` bytes. No step is made before."""
        self.arrays = storage, bias
        self.source.file, self.source.offset, self.source.row_bytes = file, offset, row_bytes
        self.weights.data, self.weights.bias = <uint8_t*>rows_of(storage).first, rows_of(bias).first


@cython.final
cdef class Load(Step):
    """Brings a matrix into memory. Each worker gets the bands that it will multiply, so they lie near its CPU."""

    cdef Weights weights

    def __init__(self, Matrix matrix):
        self.arrays, self.weights = matrix, matrix.weights
        self.scratch = band_floats(&self.weights)

    cdef void work(self, Worker* worker, const Pass* batch) noexcept nogil:
        cdef int band, bands = self.weights.bands
        for band in range(boundary(bands, worker.index, worker.count), boundary(bands, worker.index + 1, worker.count)):
            read_band(&self.weights, band, batch, row(batch.scratch, worker.index), band_at(&self.weights, band))
