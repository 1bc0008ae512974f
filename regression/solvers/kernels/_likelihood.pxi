# The conditional logit's loss and its derivatives. Each lane holds another choice set, so no sum within a set
# crosses lanes. `choice_fit` checks all arguments.

cimport cython
from libc.math cimport INFINITY, fabs, log

import numpy as np


@cython.final
cdef class Likelihood(Loss):
    """The weighted negative log-likelihood of the sets `members`, which come largest first.

    The rows of Z are relative to their set's chosen row, so a set's loss is just log(sum(exp(Z b))).
    A block of four sets:

                  lane 0   lane 1   lane 2   lane 3
        row 0       a0       b0       c0       d0
        row 1       a1       b1       c1       d1
        row 2       a2       b2       .        .        . pads a smaller set, and has a utility of -inf
    """
    cdef Py_ssize_t[::1] first  # each block's first row
    cdef vec* absent  # -inf in the rows that pad a smaller set, else 0
    cdef vec* target
    cdef vec* mean
    cdef vec* centred
    cdef Py_ssize_t waiting  # rows of `centred` and `weighted` that the Hessian does not hold yet

    def __cinit__(self, const double[:, ::1] Z, const double[::1] targets, const Py_ssize_t[::1] starts,
                  const double[::1] weights, const Py_ssize_t[::1] members, const unsigned char[::1] stop):
        cdef Py_ssize_t p = Z.shape[1], q = (p + 3) // 4 * 4, count = members.shape[0]
        cdef Py_ssize_t i, s, r, j, row, rows
        self.p, self.q, self.stop = p, q, stop
        self.blocks = (count + LANES - 1) // LANES
        self.first = np.zeros(self.blocks + 1, np.intp)
        for i in range(self.blocks):
            s = members[i * LANES]
            self.first[i + 1] = self.first[i] + starts[s + 1] - starts[s]
        rows = self.first[self.blocks]
        # One allocation, cut into the arrays in turn.
        self.memory = []
        self.z = <vec*>zeros(self.memory, LANES * (
            rows * (q + 2) + self.blocks + self.first[1] + q * (3 + 2 * CHUNK + q)))
        self.absent = self.z + rows * q
        self.target = self.absent + rows
        self.weight = self.target + rows
        self.utility = self.weight + self.blocks
        self.coef = self.utility + self.first[1]
        self.mean = self.coef + q
        self.centred = self.mean + q
        self.weighted = self.centred + q * CHUNK
        self.sums = self.weighted + q * CHUNK
        with nogil:
            # Set i goes to lane i % LANES of block i // LANES.
            for i in range(count):
                s, row = members[i], self.first[i // LANES]
                (<double*>self.weight)[i] = weights[s]
                for r in range(starts[s], starts[s + 1]):
                    (<double*>(self.target + row))[i % LANES] = targets[r]
                    for j in range(p):
                        (<double*>(self.z + row * q + j))[i % LANES] = Z[r, j]
                    row += 1
                for r in range(row, self.first[i // LANES + 1]):
                    (<double*>(self.absent + r))[i % LANES] = -INFINITY

    cdef inline Py_ssize_t utilities(self, Py_ssize_t block, vec* top) noexcept nogil:
        """Fill `utility` and each lane's greatest. Gives the block's number of rows."""
        cdef Py_ssize_t q = self.q, start = self.first[block], rows = self.first[block + 1] - start, r, j
        cdef const vec* z = self.z + start * q
        cdef const vec* b = self.coef
        cdef const vec* absent = self.absent + start
        cdef vec* utility = self.utility
        cdef vec u, best = splat(-INFINITY)
        # u_r = z_r . b
        for r in range(rows):
            u = absent[r]
            for j in range(0, q, 4):
                u += (z[j] * b[j] + z[j + 1] * b[j + 1]) + (z[j + 2] * b[j + 2] + z[j + 3] * b[j + 3])
            utility[r] = u
            best = vmax(best, u)
            z += q
        top[0] = best
        return rows

    cdef double evaluate(self, const double* b, double* gradient, double* hessian) except? -1 nogil:
        cdef Py_ssize_t q = self.q, block, rows, r, j
        cdef vec top, total
        cdef double loss = 0
        self.set_coef(b)
        self.clear_sums(gradient, hessian)
        self.waiting = 0
        for block in range(self.blocks):
            # log(sum_r exp(u_r)) = top + log(sum_r exp(u_r - top)), which cannot overflow.
            rows = self.utilities(block, &top)
            exponentiate(self.utility, rows, &top)
            total = splat(0.0)
            for r in range(rows):
                total += self.utility[r]
            for j in range(LANES):
                loss += lane(self.weight[block], j) * (lane(top, j) + log(lane(total, j)))
            self.spend(rows * q)
            if gradient:
                self.add_derivatives(block, rows, &total)
        if gradient:
            self.add_to_hessian(self.centred, self.waiting)
            self.sum_lanes(gradient, hessian)
        return loss

    cdef inline int add_derivatives(self, Py_ssize_t block, Py_ssize_t rows, const vec* total) except -1 nogil:
        """Add the mean and the covariance of each set's rows under the model's probabilities."""
        cdef Py_ssize_t q = self.q, r, j, k
        cdef const vec* z = self.z + self.first[block] * q
        cdef const vec* odds = self.utility
        cdef vec* mean = self.mean
        cdef vec* centred
        cdef vec* weighted
        cdef vec m0, m1, m2, m3, share, c, scale = reciprocal(total[0])
        # mean = sum_r P_r z_r, where P_r = odds_r / total
        for j in range(0, q, 4):
            m0 = m1 = m2 = m3 = splat(0.0)
            for r in range(rows):
                m0 += odds[r] * z[r * q + j]
                m1 += odds[r] * z[r * q + j + 1]
                m2 += odds[r] * z[r * q + j + 2]
                m3 += odds[r] * z[r * q + j + 3]
            mean[j], mean[j + 1], mean[j + 2], mean[j + 3] = m0 * scale, m1 * scale, m2 * scale, m3 * scale
        # gradient += weight mean
        for j in range(q):
            self.sums[j] += self.weight[block] * mean[j]
        # Hessian += weight sum_r P_r (z_r - mean) (z_r - mean)'
        scale = scale * self.weight[block]
        for r in range(rows):
            share = odds[r] * scale
            centred, weighted = self.centred + self.waiting * q, self.weighted + self.waiting * q
            for j in range(0, q, 4):
                for k in range(4):
                    c = z[j + k] - mean[j + k]
                    centred[j + k] = c
                    weighted[j + k] = c * share
            z += q
            self.waiting += 1
            if self.waiting == CHUNK:
                self.add_to_hessian(self.centred, CHUNK)
                self.waiting = 0
        return 0

    cdef double mistakes(self, const double* b) except? -1 nogil:
        """The weight of the sets whose best-rated row was not chosen. Rows that tie share the credit."""
        cdef Py_ssize_t block, rows, r, j, tied
        cdef vec top
        cdef double wrong = 0, credit, bar
        self.set_coef(b)
        for block in range(self.blocks):
            rows = self.utilities(block, &top)
            for j in range(LANES):
                if lane(self.weight[block], j) > 0:
                    bar = lane(top, j) - 1e-12 * (1 + fabs(lane(top, j)))  # a utility this high ties for the best
                    tied, credit = 0, 0
                    for r in range(rows):
                        if lane(self.utility[r], j) >= bar:
                            tied += 1
                            credit += lane(self.target[self.first[block] + r], j)
                    wrong += lane(self.weight[block], j) * (1 - credit / tied)
            self.spend(rows * self.q)
        return wrong

    def derivatives(self, const double[::1] b):
        """The loss and its Hessian."""
        cdef double[:, ::1] out = np.empty((self.p + 1, self.p))
        return self.evaluate(&b[0], &out[0, 0], &out[1, 0]), np.asarray(out[1:])

    def scores(self, const double[:, ::1] coefs, bint zero_one):
        """For each row of weights, the loss or the weight of the mistakes."""
        cdef double[::1] out = np.empty(coefs.shape[0])
        cdef Py_ssize_t i
        with nogil:
            for i in range(coefs.shape[0]):
                out[i] = self.mistakes(&coefs[i, 0]) if zero_one else self.evaluate(&coefs[i, 0], NULL, NULL)
        return np.asarray(out)
