"""The steps of a forward pass, and the choice of a token. The build compiles this file once for each instruction set.

Steps keep the arrays that they are given, and trust their sizes: `model` and `context` check what comes from outside.
Every row of floats is padded with zeros to a multiple of BLOCK.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from cpython.ref cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, M_LOG2E, exp, exp2f, isfinite, isnan, log, sqrtf
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from perfbisect_engine.kernels._team cimport Team, Worker, barrier, boundary, next_piece
from perfbisect_engine.kernels.simd cimport (
    BYTE_ZERO, HAS_NARROW_DOT, HAS_PAIR_DOT, LANES, TILE, as_floats, as_ints, dot, dot_bytes, dot_narrow, dot_pairs,
    evens, floats, ints, larger, largest_lane, load_f16, load_floats, load_ints, load_u16, multiply_add, nearest, odds,
    prefetch, smaller, store_f16, store_floats, store_i8, store_ints, store_u16, sum_floats, to_floats, vf, vi, widen,
)

include "program.pxi"
include "lanes.pxi"
include "activations.pxi"
include "formats.pxi"
include "packing.pxi"
include "matrix.pxi"
include "tiles.pxi"
include "products.pxi"
include "attention.pxi"
include "choosing.pxi"
include "limits.pxi"
