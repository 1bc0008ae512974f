"""Turns a linear policy's weights into the float32 values that the kernel sums."""

from libc.math cimport fabs, frexp, isfinite, ldexp, rint

from tetris_gym.errors import Refusal


def rescale(const double[:, ::1] weights, float[:, ::1] out):
    """Only the ratios within a row matter. Whole multiples of its smallest weight become whole numbers, so that
    equal weights tie exactly whatever their common value. Any others are scaled by a power of two."""
    cdef Py_ssize_t i, k
    cdef double largest, unit, ratio
    cdef int exponent
    cdef bint whole
    for i in range(weights.shape[0]):
        largest = 0
        for k in range(weights.shape[1]):
            if not isfinite(weights[i, k]):
                raise Refusal("weights must be finite, but one is NaN or infinite")
            largest = max(largest, fabs(weights[i, k]))
        unit = largest
        for k in range(weights.shape[1]):
            if fabs(weights[i, k]) > 1e-4 * largest:
                unit = min(unit, fabs(weights[i, k]))
        whole = unit > 0
        if whole:
            for k in range(weights.shape[1]):
                ratio = weights[i, k] / unit
                whole &= fabs(ratio - rint(ratio)) <= 1e-12 * fabs(ratio)
        frexp(largest, &exponent)
        for k in range(weights.shape[1]):
            out[i, k] = weights[i, k] / unit if whole else ldexp(weights[i, k], -exponent)
