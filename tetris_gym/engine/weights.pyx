"""Turns a linear policy's weights into the float32 values that the kernel sums."""

cimport numpy as cnp
from libc.math cimport fabs, frexp, isfinite, ldexp, rint

from tetris_gym.engine.arrays cimport data, new_array

from tetris_gym.errors import Refusal

cnp.import_array()


cdef int rescale(const double* weights, Py_ssize_t count, float* out) except -1:
    """Only the ratios of one policy's weights matter. Whole multiples of the smallest become whole numbers, so that
    equal weights tie exactly whatever their common value. Any others are scaled by a power of two."""
    cdef Py_ssize_t k
    cdef double ratio, largest = 0
    cdef int exponent
    for k in range(count):
        if not isfinite(weights[k]):
            raise Refusal("weights must be finite, but one is NaN or infinite")
        largest = max(largest, fabs(weights[k]))
    cdef double unit = largest
    for k in range(count):
        if fabs(weights[k]) > 1e-4 * largest:
            unit = min(unit, fabs(weights[k]))
    cdef bint whole = unit > 0
    for k in range(count):
        if whole:
            ratio = weights[k] / unit
            whole = fabs(ratio - rint(ratio)) <= 1e-12 * fabs(ratio)
    frexp(largest, &exponent)
    for k in range(count):
        out[k] = weights[k] / unit if whole else ldexp(weights[k], -exponent)
    return 0


cpdef cnp.ndarray scoring_weights(weights, names):
    """Check weights (one policy, or a row for each), and rescale them to the values that the engine sums."""
    cdef cnp.ndarray given = cnp.PyArray_FROM_O(weights)
    cdef Py_ssize_t i, count = len(names)
    if given.descr.kind not in b"fiub" or given.ndim not in (1, 2) or given.shape[given.ndim - 1] != count:
        found = f"shape {(<object>given).shape} of {given.dtype}"
        raise Refusal(f"weights must be {count} numbers, for {', '.join(names)}; got {found}")
    cdef int contiguous = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    cdef cnp.ndarray wide = cnp.PyArray_FROM_OTF(given, cnp.NPY_FLOAT64, contiguous)
    cdef cnp.ndarray scaled = new_array(wide.ndim, wide.shape, cnp.NPY_FLOAT32)
    for i in range(wide.shape[0] if wide.ndim == 2 else 1):
        rescale(<const double*>data(wide) + i * count, count, <float*>data(scaled) + i * count)
    return scaled


def one_policy(weights, names):
    """`scoring_weights` where only a single row will do."""
    cdef cnp.ndarray policy = scoring_weights(weights, names)
    if policy.ndim != 1:
        raise Refusal(f"weights must be one row of {len(names)} numbers, not shape {(<object>policy).shape}")
    return policy
