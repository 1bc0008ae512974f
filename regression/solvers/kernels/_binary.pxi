# The logistic loss of yes-or-no outcomes, and its derivatives. `solvers.logistic` checks all arguments.

cimport cython

import numpy as np


@cython.final
cdef class BinaryLikelihood(Loss):
    """The weighted negative log-likelihood of the rows `members` of Z, whose outcomes are 0 or 1.

    A row whose outcome is 1 is kept negated, so that every row's loss is log(1 + exp(u)), with u = z . b.
    """
    cdef vec* small  # exp(-|u|), which cannot overflow

    def __cinit__(self, const double[:, ::1] Z, const double[:] outcomes, const double[:] weights,
                  const Py_ssize_t[::1] members):
        cdef Py_ssize_t p = Z.shape[1], q = (p + 3) // 4 * 4, count = members.shape[0], i, j, row
        cdef double sign
        self.p, self.q, self.stop = p, q, bytes(1)
        self.blocks = (count + LANES - 1) // LANES
        # One allocation, cut into the arrays in turn.
        self.memory = []
        self.z = <vec*>zeros(self.memory, LANES * (self.blocks * (q + 1) + 2 * CHUNK + q * (2 + CHUNK + q)))
        self.weight = self.z + self.blocks * q
        self.utility = self.weight + self.blocks
        self.small = self.utility + CHUNK
        self.coef = self.small + CHUNK
        self.weighted = self.coef + q
        self.sums = self.weighted + q * CHUNK
        with nogil:
            # Row i goes to lane i % LANES of block i // LANES.
            for i in range(count):
                row = members[i]
                sign = 1 - 2 * outcomes[row]
                (<double*>self.weight)[i] = weights[row]
                for j in range(p):
                    (<double*>(self.z + i // LANES * q + j))[i % LANES] = sign * Z[row, j]

    cdef double evaluate(self, const double* b, double* gradient, double* hessian) except? -1 nogil:
        cdef Py_ssize_t q = self.q, chunk, start, n, r, j
        cdef const vec* z
        cdef const vec* coef = self.coef
        cdef vec* utility = self.utility
        cdef vec* small = self.small
        cdef vec u, part, zero = splat(0.0), loss = splat(0.0)
        self.set_coef(b)
        self.clear_sums(gradient, hessian)
        for chunk in range((self.blocks + CHUNK - 1) // CHUNK):
            start = chunk * CHUNK
            n, z = min(<Py_ssize_t>CHUNK, self.blocks - start), self.z + start * q
            for r in range(n):
                u = zero
                for j in range(0, q, 4):
                    u += (z[j] * coef[j] + z[j + 1] * coef[j + 1]) + (z[j + 2] * coef[j + 2] + z[j + 3] * coef[j + 3])
                utility[r], small[r] = u, -vmax(u, -u)
                z += q
            exponentiate(small, n, &zero)
            # log(1 + exp(u)) = max(u, 0) + log(1 + exp(-|u|))
            part = zero
            for r in range(n):
                log_one_plus(small + r, &u)
                part += self.weight[start + r] * (vmax(utility[r], zero) + u)
            loss += part
            self.spend(n * q)
            if gradient:
                self.add_derivatives(start, n, hessian != NULL)
        if gradient:
            self.sum_lanes(gradient, hessian)
        return lane_sum(&loss)

    cdef inline int add_derivatives(self, Py_ssize_t start, Py_ssize_t n, bint with_hessian) except -1 nogil:
        """With P = 1 / (1 + exp(-u)): gradient += weight P z, and Hessian += weight P (1 - P) z z'."""
        cdef Py_ssize_t q = self.q, r, j
        cdef const vec* z = self.z + start * q
        cdef vec* weighted = self.weighted
        cdef vec* sums = self.sums
        cdef vec greater, lesser, slope, curvature
        for r in range(n):
            greater = reciprocal(1.0 + self.small[r])  # of P and 1 - P
            lesser = self.small[r] * greater
            slope = self.weight[start + r] * where_positive(self.utility[r], greater, lesser)
            curvature = self.weight[start + r] * greater * lesser
            for j in range(q):
                sums[j] += slope * z[r * q + j]
            if with_hessian:
                for j in range(q):
                    weighted[r * q + j] = curvature * z[r * q + j]
        return self.add_to_hessian(z, n) if with_hessian else 0

    def losses(self, const double[:, ::1] coefs):
        """The loss at each row of weights."""
        cdef double[::1] out = np.empty(coefs.shape[0])
        cdef Py_ssize_t i
        with nogil:
            for i in range(coefs.shape[0]):
                out[i] = self.evaluate(&coefs[i, 0], NULL, NULL)
        return np.asarray(out)
