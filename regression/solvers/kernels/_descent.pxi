# Coordinate descent along a path of the elastic net, from the products G = X'X / n, c = X'y / n and y'y / n.
#
#     minimize   w'Gw / 2 - c'w  +  l1 |w|_1  +  l2 |w|^2 / 2,     where l1 = alpha mixing and l2 = alpha (1 - mixing)
#
# A path is nearly straight between the penalties at which a weight enters or leaves. So each fit starts on the line
# through the last two, and often needs no sweep at all.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs

import numpy as np


@cython.final
cdef class CoordinateDescent:
    """Solves the paths of one problem. `tolerance` is the duality gap, relative to y'y."""

    cdef const double[:, ::1] G
    cdef const double[::1] c
    cdef const double[::1] signs  # +1 or -1 where a weight must be zero or have that sign, and 0 where it is free
    cdef double[::1] w, Gw
    cdef double yy, tolerance, l1, l2
    cdef Py_ssize_t p, max_sweeps, work

    def __cinit__(self, const double[:, ::1] G, const double[::1] c, double yy, double tolerance,
                  Py_ssize_t max_sweeps):
        self.p = c.shape[0]
        if self.p < 1 or G.shape[0] != self.p or G.shape[1] != self.p:
            raise ValueError("G must have a row and a column for each entry of c")
        self.G, self.c, self.yy = G, c, yy
        self.tolerance, self.max_sweeps = tolerance, max_sweeps
        self.w = np.empty(self.p)
        self.Gw = np.empty(self.p)

    def path(self, const double[::1] alphas, double mixing, const double[::1] signs, double[:, ::1] out):
        """Write the weights at each of the rising `alphas` to a row of `out`. The last is solved first."""
        cdef Py_ssize_t i, count = alphas.shape[0]
        if signs.shape[0] != self.p or out.shape[0] != count or out.shape[1] != self.p:
            raise ValueError("signs must have an entry for each column, and out such a row for each alpha")
        self.signs = signs
        with nogil:
            self.w[:] = 0
            for i in range(count - 1, -1, -1):
                self.l1 = alphas[i] * mixing
                self.l2 = alphas[i] * (1 - mixing)
                if i + 2 < count and alphas[i + 1] != alphas[i + 2]:
                    self.extrapolate(&out[i + 2, 0], (alphas[i] - alphas[i + 1]) / (alphas[i + 1] - alphas[i + 2]))
                self.multiply()
                if not self.is_settled():
                    self.descend()
                out[i, :] = self.w

    cdef void extrapolate(self, const double* earlier, double stride) noexcept nogil:
        """w += stride (w - earlier), except that a weight stops at zero."""
        cdef Py_ssize_t j
        cdef double ahead
        for j in range(self.p):
            ahead = self.w[j] + stride * (self.w[j] - earlier[j])
            self.w[j] = ahead if ahead * self.w[j] > 0 else 0

    cdef int multiply(self) except -1 nogil:
        """Compute Gw afresh."""
        cdef Py_ssize_t j
        self.Gw[:] = 0
        for j in range(self.p):
            if self.w[j] != 0:
                self.add_column(j, self.w[j])
        return self.hear_signals()

    cdef inline void add_column(self, Py_ssize_t j, double amount) noexcept nogil:
        """Gw += amount G_j"""
        cdef const double* column = &self.G[j, 0]
        cdef double* Gw = &self.Gw[0]
        cdef Py_ssize_t k, p = self.p
        for k in range(p):
            Gw[k] += amount * column[k]
        self.work += p

    cdef inline double shrunken_pull(self, Py_ssize_t j) noexcept nogil:
        """S(c_j - sum_{k != j} G_jk w_k), where S moves a number toward zero by l1, and no further.

        With the other weights held, the best w_j is this over G_jj + l2.
        """
        cdef double pull = self.c[j] - self.Gw[j] + self.G[j, j] * self.w[j]
        if pull > self.l1 and self.signs[j] >= 0:
            return pull - self.l1
        if pull < -self.l1 and self.signs[j] <= 0:
            return pull + self.l1
        return 0

    cdef bint is_settled(self) noexcept nogil:
        """glmnet's test: no one weight can move so far that G_jj move^2 exceeds a small share of y'y."""
        cdef Py_ssize_t j
        cdef double slope, allowed = 1e-3 * self.tolerance * self.yy
        for j in range(self.p):
            slope = self.shrunken_pull(j) - (self.G[j, j] + self.l2) * self.w[j]  # (G_jj + l2) move
            if slope * slope > allowed * self.G[j, j]:
                return False
        return True

    cdef int descend(self) except -1 nogil:
        """Sweep until the weights hardly move and the gap is closed, or until the sweeps run out.

        Nearly unpenalized fits to fewer rows than columns converge slowly. Cross-validation judges them as they are.
        """
        cdef Py_ssize_t _
        cdef double allowed = self.tolerance * self.yy
        if 0 <= self.duality_gap() <= allowed:
            return 0
        for _ in range(self.max_sweeps):
            if self.sweep() <= self.tolerance and self.duality_gap() <= allowed:
                break
            self.hear_signals()
        return 0

    cdef double sweep(self) noexcept nogil:
        """Move each weight in turn to its best value. Gives the largest move, as a share of the largest weight."""
        cdef Py_ssize_t j
        cdef double best, move, largest_move = 0, largest_weight = 0
        for j in range(self.p):
            if self.G[j, j] == 0:
                continue
            best = self.shrunken_pull(j) / (self.G[j, j] + self.l2)
            move = best - self.w[j]
            if move != 0:
                self.w[j] = best
                self.add_column(j, move)
            largest_move = max(largest_move, fabs(move))
            largest_weight = max(largest_weight, fabs(best))
        return largest_move / largest_weight if largest_weight else 0

    cdef double duality_gap(self) noexcept nogil:
        """A bound on how far the objective is above its least value.

        The elastic net is a lasso with p more rows, whose residuals r have

            r'r = y'y - 2 c'w + w'Gw + l2 w'w       r'y = y'y - c'w       pulls X'r = c - Gw - l2 w

        For any s that keeps every pull of s r within l1, the least value is at least s r'y - s^2 r'r / 2.
        """
        cdef Py_ssize_t j
        cdef double w, pull, rr, ry, s
        cdef double cw = 0, wGw = 0, ww = 0, absolute_sum = 0, strongest_pull = 0, squared_pulls = 0
        for j in range(self.p):
            w = self.w[j]
            cw += self.c[j] * w
            wGw += w * self.Gw[j]
            ww += w * w
            absolute_sum += fabs(w)
            pull = self.c[j] - self.Gw[j] - self.l2 * w
            strongest_pull = max(strongest_pull, self.signs[j] * pull if self.signs[j] else fabs(pull))
            squared_pulls += pull * pull
        if self.l1 == 0:  # least squares has no such bound, and is solved when nothing pulls
            return squared_pulls
        rr = self.yy + wGw - 2 * cw + self.l2 * ww
        ry = self.yy - cw
        s = self.l1 / max(strongest_pull, self.l1)
        return (rr / 2 + self.l1 * absolute_sum) - (s * ry - s * s * rr / 2)

    cdef inline int hear_signals(self) except -1 nogil:
        if self.work > WORK_BETWEEN_SIGNALS:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
        return 0
