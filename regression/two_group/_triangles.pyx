"""Ridge regression on the triangle R of a QR decomposition, where a penalty k on a column is one more row, sqrt(k).

A search makes thousands of these small decompositions, and each takes less time than a call of NumPy would.
"""

import numpy as np
from scipy.linalg.lapack import dtpqrt

cimport cython
from libc.math cimport NAN, copysign, fabs, sqrt
from libc.string cimport memcpy, memset

include "../solvers/kernels/_vectors.pxi"

cdef Py_ssize_t BLOCKED = 48  # from so many columns on, LAPACK is quicker
cdef double LARGE = 1e100

DEPENDENT = 1e-11  # a pivot this small beside its column is rounding error


cdef inline double find_reflection(double* head, double* tail, Py_ssize_t count, Py_ssize_t stride) noexcept:
    """Householder's I - tau v v' that turns (head, tail) into (its length or minus that, 0). Gives tau.

    `head` becomes that length, and `tail` becomes v without its first entry, which is 1.
    """
    cdef Py_ssize_t i
    cdef double unit = 1, largest = 0, squares, length, first = head[0]
    for i in range(count):
        largest = max(largest, fabs(tail[i * stride]))
    if largest < 1e-300:
        return 0
    largest = max(largest, fabs(first))
    if not 1 / LARGE < largest < LARGE:  # the squares might leave the range of a double
        unit = 1 / largest
    squares = (first * unit) * (first * unit)
    for i in range(count):
        squares += (tail[i * stride] * unit) * (tail[i * stride] * unit)
    head[0] = length = -copysign(sqrt(squares) / unit, first)
    unit = 1 / (first - length)
    for i in range(count):
        tail[i * stride] *= unit
    return (length - first) / length


cdef inline void clear_column(double* top, double* rows, Py_ssize_t count, Py_ssize_t width, Py_ssize_t stride,
                              double* sums) noexcept:
    """Reflect `top` and `count` rows, all of this width, so that only `top` has anything in the first column."""
    cdef Py_ssize_t i, j
    cdef double v, tau = find_reflection(top, rows, count, stride)
    # A -= v (tau v'A)
    for j in range(1, width):
        sums[j] = top[j]
    for i in range(count):
        v = rows[i * stride]
        for j in range(1, width):
            sums[j] += v * rows[i * stride + j]
    for j in range(1, width):
        top[j] -= tau * sums[j]
    for i in range(count):
        v = tau * rows[i * stride]
        for j in range(1, width):
            rows[i * stride + j] -= v * sums[j]


cdef inline void clear_row(double* top, Py_ssize_t count, Py_ssize_t width, Py_ssize_t stride) noexcept:
    """Reflect the columns of `top` and of `count` rows below it, so that `top` has nothing past its first."""
    cdef Py_ssize_t i
    cdef double* row
    cdef double total, tau = find_reflection(top, top + 1, width - 1, 1)
    # A -= (tau A v) v'
    for i in range(1, count + 1):
        row = top + i * stride
        total = tau * (row[0] + dot(row + 1, top + 1, width - 1))
        row[0] -= total
        add_multiple(row + 1, -total, top + 1, width - 1)


@cython.final
cdef class Triangle:
    """R, which is upper triangular. It may have fewer rows than columns."""

    cdef const double[:, ::1] R
    cdef double[:, ::1] work  # a copy of R, and a row of sums
    cdef Py_ssize_t rows, n

    def __init__(self, R):
        self.R = np.ascontiguousarray(R)
        self.rows, self.n = self.R.shape[0], self.R.shape[1]
        if not 1 <= self.rows <= self.n:
            raise ValueError("a triangle must have a row, and at least as many columns as rows")
        self.work = np.empty((self.rows + 1, self.n))

    def __reduce__(self):
        return Triangle, (np.asarray(self.R),)

    def penalized(self, const double[:, ::1] roots):
        """(K, n, n) for each row of `roots`, the triangle of diag(roots) on top of R."""
        cdef Py_ssize_t k
        if roots.shape[1] != self.n:
            raise ValueError("roots must have an entry for each column")
        triangles = np.empty((roots.shape[0], self.n, self.n))
        cdef double[:, :, ::1] out = triangles
        for k in range(roots.shape[0]):
            self.penalize(&roots[k, 0], &out[k, 0, 0])
        return triangles

    cdef int penalize(self, const double* roots, double* T) except -1:
        """Each row of T in turn takes up a column of R. That touches only the rows of R that reach the column:

            T   d . .      x x x      x x x
                . d .      . d .      . x x
                . . d  ->  . . d  ->  . . d
            R   x x x      . x x      . . x
                . x x      . x x      . . x
        """
        cdef Py_ssize_t j, n = self.n
        cdef double* work = &self.work[0, 0]
        memset(T, 0, n * n * sizeof(double))
        for j in range(n):
            T[j * n + j] = roots[j]
        if n >= BLOCKED:
            top = np.asarray(<double[:n, :n]>T)
            top[:] = dtpqrt(self.rows, 32, top, self.R)[0]
            return 0
        memcpy(work, &self.R[0, 0], self.rows * n * sizeof(double))
        for j in range(n):
            clear_column(T + j * n + j, work + j, min(j + 1, self.rows), n - j, n, work + self.rows * n)
        return 0


def back_substitute(const double[:, :, ::1] T):
    """(K, n - 1) the weights b for which each triangle's upper rows times [b, -1] are 0.

    Column 0 is the intercept's. The weights are NaN if any other column but the last depends on those before it.
    """
    cdef Py_ssize_t k, i, j, last = T.shape[2] - 1
    cdef double total, largest
    if T.shape[1] != T.shape[2]:
        raise ValueError("the triangles must be square")
    weights = np.empty((T.shape[0], last))
    cdef double[:, ::1] b = weights
    cdef double dependent = DEPENDENT
    for k in range(T.shape[0]):
        for i in range(last - 1, -1, -1):
            total, largest = T[k, i, last], 0
            for j in range(last - 1, i, -1):
                total -= T[k, i, j] * b[k, j]
            for j in range(1, i):
                largest = max(largest, fabs(T[k, j, i]))
            b[k, i] = total * (1 / T[k, i, i]) if fabs(T[k, i, i]) > dependent * largest else NAN
    return weights


include "_deviance.pxi"
