"""The conditional logit's loss and its Newton solver, built once for each instruction set.

Each of a vector's four lanes holds another choice set, so no sum within a set crosses lanes. Every build uses
four lanes and no fused multiply-add, and so gives the same bits. `choice_fit` checks all arguments.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, log
from libc.string cimport memcpy, memset

import numpy as np

cdef extern from *:
    """
    #pragma GCC diagnostic ignored "-Wpsabi"
    typedef double vec __attribute__((vector_size(32), aligned(8), may_alias));
    typedef unsigned long long vec_bits __attribute__((vector_size(32)));
    #define splat(x) ((vec){x, x, x, x})
    #define reciprocal(v) (1.0 / (v))
    #define lane(v, i) ((v)[i])
    #define low_bits_to_exponent(v) ((vec)((vec_bits)(v) << 52))
    #ifdef __AVX2__
    #include <immintrin.h>
    #define vmax(a, b) _mm256_max_pd(a, b)
    #else
    #define MAX_AT(i) (a_[i] > b_[i] ? a_[i] : b_[i])
    #define vmax(a, b) ({ vec a_ = (a), b_ = (b); (vec){MAX_AT(0), MAX_AT(1), MAX_AT(2), MAX_AT(3)}; })
    #endif
    #ifdef __x86_64__
    #define cpu_has_avx2() (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
    #else
    #define cpu_has_avx2() 0
    #endif
    """
    ctypedef double vec
    vec splat(double x) nogil
    vec reciprocal(vec v) nogil
    double lane(vec v, Py_ssize_t i) nogil
    vec low_bits_to_exponent(vec v) nogil
    vec vmax(vec a, vec b) nogil
    bint cpu_has_avx2()

cdef enum:
    LANES = 4
    CHUNK = 48  # rows whose centred copies fit in the first-level cache
    MAX_STEPS = 500
    WORK_BETWEEN_SIGNALS = 20000000


def has_avx2():
    return cpu_has_avx2()


cdef inline void exponentiate(vec* values, Py_ssize_t n, const vec* top) noexcept nogil:
    """values = exp(values - top), to two units in the last place. Stopping at e^-300 avoids slow subnormals."""
    cdef vec x, k, r, r2, r4, series
    cdef double rounder = 6755399441055744.0 + 1023  # adding 1.5 * 2^52 leaves round(x) + 1023 in the low bits
    cdef Py_ssize_t i
    for i in range(n):
        x = vmax(values[i] - top[0], splat(-300.0))
        k = x * 1.4426950408889634 + rounder
        r = x - (k - rounder) * 6.93147180369123816490e-01 - (k - rounder) * 1.90821492927058770002e-10
        r2 = r * r
        r4 = r2 * r2
        series = (1 / 2.0 + r * (1 / 6.0)) + r2 * (1 / 24.0 + r * (1 / 120.0)) + r4 * (
            (1 / 720.0 + r * (1 / 5040.0)) + r2 * (1 / 40320.0 + r * (1 / 362880.0))
            + r4 * ((1 / 3628800.0 + r * (1 / 39916800.0)) + r2 * (1 / 479001600.0))
        )
        values[i] = (1.0 + (r + r2 * series)) * low_bits_to_exponent(k)


cdef inline double lane_sum(const vec* v) noexcept nogil:
    return (lane(v[0], 0) + lane(v[0], 1)) + (lane(v[0], 2) + lane(v[0], 3))


cdef inline void add_products(const vec* a, const vec* b, Py_ssize_t rows, Py_ssize_t q, vec* out) noexcept nogil:
    """out += a'b for two columns of a and four of b: as many sums as stay in registers. All have rows of q."""
    cdef vec s0 = out[0], s1 = out[1], s2 = out[2], s3 = out[3]
    cdef vec t0 = out[q], t1 = out[q + 1], t2 = out[q + 2], t3 = out[q + 3]
    cdef Py_ssize_t _
    for _ in range(rows):
        s0 += a[0] * b[0]
        s1 += a[0] * b[1]
        s2 += a[0] * b[2]
        s3 += a[0] * b[3]
        t0 += a[1] * b[0]
        t1 += a[1] * b[1]
        t2 += a[1] * b[2]
        t3 += a[1] * b[3]
        a += q
        b += q
    out[0], out[1], out[2], out[3] = s0, s1, s2, s3
    out[q], out[q + 1], out[q + 2], out[q + 3] = t0, t1, t2, t3


cdef void* zeros(list owner, Py_ssize_t doubles) except NULL:
    """Zeroed memory that starts a cache line, and lives as long as `owner`."""
    cdef double[::1] memory = np.zeros(doubles + 8)
    owner.append(memory)
    return <void*>((<size_t>&memory[0] + 63) & ~(<size_t>63))


@cython.final
cdef class Likelihood:
    """The weighted negative log-likelihood of the sets `members`, which come largest first.

    The rows of Z are relative to their set's chosen row, so a set's loss is just log(sum(exp(Z b))).
    Setting `stop[0]` from another thread ends the work.
    """
    cdef Py_ssize_t p, q, blocks, work  # q is p rounded up to whole tiles of `add_products`
    cdef Py_ssize_t[::1] first  # each block's first row
    cdef const unsigned char[::1] stop
    cdef list memory
    cdef vec* z
    cdef vec* absent  # -inf in the rows that pad a smaller set, else 0
    cdef vec* target
    cdef vec* weight
    cdef vec* utility
    cdef vec* coef
    cdef vec* mean
    cdef vec* centred
    cdef vec* weighted
    cdef vec* sums  # the gradient, then the rows of the Hessian

    def __cinit__(self, const double[:, ::1] Z, const double[::1] targets, const Py_ssize_t[::1] starts,
                  const double[::1] weights, const Py_ssize_t[::1] members, const unsigned char[::1] stop):
        cdef Py_ssize_t p = Z.shape[1], q = (p + 3) // 4 * 4, count = members.shape[0], i, s, r, j, row, rows
        self.p, self.q, self.blocks, self.stop = p, q, (count + LANES - 1) // LANES, stop
        self.first = np.zeros(self.blocks + 1, np.intp)
        for i in range(self.blocks):
            s = members[i * LANES]
            self.first[i + 1] = self.first[i] + starts[s + 1] - starts[s]
        rows = self.first[self.blocks]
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

    cdef inline int spend(self, Py_ssize_t work) except -1 nogil:
        self.work += work
        if self.work > WORK_BETWEEN_SIGNALS:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
                if self.stop[0]:
                    raise KeyboardInterrupt
        return 0

    cdef inline void set_coef(self, const double* b) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.p):
            self.coef[j] = splat(b[j])

    cdef inline Py_ssize_t utilities(self, Py_ssize_t block, vec* top) noexcept nogil:
        """Fill `utility` and each lane's greatest. Gives the block's number of rows."""
        cdef Py_ssize_t q = self.q, start = self.first[block], rows = self.first[block + 1] - start, r, j
        cdef const vec* z = self.z + start * q
        cdef const vec* b = self.coef
        cdef const vec* absent = self.absent + start
        cdef vec* utility = self.utility
        cdef vec u, best = splat(-INFINITY)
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
        """The loss at b, and its derivatives unless `gradient` is NULL."""
        cdef Py_ssize_t p = self.p, q = self.q, block, rows, r, j, k
        cdef vec top, total
        cdef double loss = 0
        self.set_coef(b)
        if gradient:
            memset(self.sums, 0, q * (q + 1) * sizeof(vec))
        for block in range(self.blocks):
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
            for j in range(p):
                gradient[j] = lane_sum(self.sums + j)
                for k in range(j + 1):
                    hessian[j * p + k] = hessian[k * p + j] = lane_sum(self.sums + q * (j + 1) + k)
        return loss

    cdef inline int add_derivatives(self, Py_ssize_t block, Py_ssize_t rows, const vec* total) except -1 nogil:
        """Add the mean and the covariance of each set's rows under the model's probabilities."""
        cdef Py_ssize_t q = self.q, r, j, k, done = 0, n
        cdef const vec* z = self.z + self.first[block] * q
        cdef const vec* odds = self.utility
        cdef vec* mean = self.mean
        cdef vec* centred = self.centred
        cdef vec* weighted = self.weighted
        cdef vec m0, m1, m2, m3, share, c, scale = reciprocal(total[0])
        for j in range(0, q, 4):
            m0 = m1 = m2 = m3 = splat(0.0)
            for r in range(rows):
                m0 += odds[r] * z[r * q + j]
                m1 += odds[r] * z[r * q + j + 1]
                m2 += odds[r] * z[r * q + j + 2]
                m3 += odds[r] * z[r * q + j + 3]
            mean[j], mean[j + 1], mean[j + 2], mean[j + 3] = m0 * scale, m1 * scale, m2 * scale, m3 * scale
        for j in range(q):
            self.sums[j] += self.weight[block] * mean[j]
        scale = scale * self.weight[block]
        while done < rows:
            n = min(<Py_ssize_t>CHUNK, rows - done)
            for r in range(n):
                share = odds[done + r] * scale
                for j in range(0, q, 4):
                    for k in range(4):
                        c = z[j + k] - mean[j + k]
                        centred[r * q + j + k] = c
                        weighted[r * q + j + k] = c * share
                z += q
            for j in range(0, self.p, 2):
                for k in range(0, j + 1, 4):
                    add_products(weighted + j, centred + k, n, q, self.sums + q * (j + 1) + k)
            self.spend(n * q * q)
            done += n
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
                    tied, credit, bar = 0, 0, lane(top, j) - 1e-12 * (1 + fabs(lane(top, j)))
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


cdef inline void solve_in_place(double* A, double* x, Py_ssize_t n) noexcept nogil:
    """x = A^-1 x by LDL' on the upper triangle. A pivot lost in rounding is raised, which only shortens the step."""
    cdef Py_ssize_t i, j, k
    cdef double factor
    cdef double* inverse = x + n
    for i in range(n):
        inverse[i] = 1e-14 * A[i * n + i]
    for i in range(n):
        inverse[i] = 1 / max(fabs(A[i * n + i]), inverse[i])
        for j in range(i + 1, n):
            factor = A[i * n + j] * inverse[i]
            x[j] -= factor * x[i]
            for k in range(j, n):
                A[j * n + k] -= factor * A[i * n + k]
    for i in range(n - 1, -1, -1):
        factor = x[i]
        for j in range(n - 1, i, -1):
            factor -= A[i * n + j] * x[j]
        x[i] = factor * inverse[i]


@cython.final
cdef class Newton:
    """Minimizes loss(b) + sum(ridge b^2) + alpha b'Pb, perhaps over b >= 0.

    `reach` is each column's largest magnitude. If P ignores a shift of all the weights, `anchor` is the column
    that carries their common value, else -1. Keeping that value apart from P keeps it exact under a huge alpha.
    """
    cdef Likelihood likelihood
    cdef const double[:, ::1] P
    cdef const double[::1] ridge, reach
    cdef Py_ssize_t[::1] free
    cdef Py_ssize_t p, anchor
    cdef bint nonnegative
    cdef double alpha, tolerance, loss
    cdef list memory
    cdef double* b  # where `loss`, `gradient` and `hessian` hold; they include the ridge, but not P
    cdef double* gradient
    cdef double* hessian
    cdef double* step
    cdef double* origin
    cdef double* trial
    cdef double* pull  # P times some weights
    cdef double* slope
    cdef double* held  # 1 where the step holds a weight at zero
    cdef double* system
    cdef double* solution

    def __cinit__(self, Likelihood likelihood not None, const double[:, ::1] P, const double[::1] ridge,
                  const double[::1] reach, Py_ssize_t anchor, bint nonnegative, double tolerance):
        cdef Py_ssize_t p = likelihood.p
        self.likelihood, self.P, self.ridge, self.reach, self.p = likelihood, P, ridge, reach, p
        self.anchor, self.nonnegative, self.tolerance = anchor, nonnegative, tolerance
        self.free = np.empty(p, np.intp)
        self.memory = []
        self.b = <double*>zeros(self.memory, p * (10 + 2 * p))
        self.gradient, self.step, self.origin = self.b + p, self.b + 2 * p, self.b + 3 * p
        self.trial, self.pull, self.slope = self.b + 4 * p, self.b + 5 * p, self.b + 6 * p
        self.held, self.solution, self.hessian = self.b + 7 * p, self.b + 8 * p, self.b + 10 * p
        self.system = self.hessian + p * p

    def path(self, const double[::1] alphas, const double[::1] start):
        """The weights at each of the falling `alphas`, and whether all converged."""
        cdef double[:, ::1] coefs = np.empty((alphas.shape[0], self.p))
        cdef Py_ssize_t i, j
        cdef bint converged = True
        with nogil:
            self.move_to(self.trial)
            for i in range(alphas.shape[0]):
                self.alpha = alphas[i]
                if i == 0:
                    self.try_guess(&start[0])
                # The derivatives do not depend on alpha, so where the path is flat they serve again.
                elif not self.find_step() and i >= 3 and alphas[i] > 0:
                    self.extrapolate(&alphas[i - 3], &coefs[i, 0])
                    self.try_guess(&coefs[i, 0])
                converged &= self.minimize()
                for j in range(self.p):
                    coefs[i, j] = self.b[j] + self.step[j]
        return np.asarray(coefs), converged

    cdef void extrapolate(self, const double* alpha, double* coef) noexcept nogil:
        """Continue the parabola in log(alpha) through the three solutions before `coef`, to `alpha[3]`."""
        cdef double u = log(alpha[2] / alpha[3]), v = log(alpha[1] / alpha[3]), w = log(alpha[0] / alpha[3])
        cdef double second = u * w / ((u - v) * (w - v)), third = u * v / ((u - w) * (v - w))
        cdef Py_ssize_t j, p = self.p
        for j in range(p):
            coef[j] = coef[j - p] + second * (coef[j - 2 * p] - coef[j - p]) + third * (coef[j - 3 * p] - coef[j - p])

    cdef int try_guess(self, const double* guess) except -1 nogil:
        """Move to `guess`, unless it is worse. It may be anything, even NaN."""
        cdef double before = self.objective()
        cdef Py_ssize_t j
        memcpy(self.origin, self.b, self.p * sizeof(double))
        for j in range(self.p):
            self.trial[j] = max(guess[j], 0.0) if self.nonnegative else guess[j]
            self.step[j] = self.trial[j] - self.b[j]
        if self.size(self.step) != 0:
            self.move_to(self.trial)
            if not self.objective() <= before:
                self.move_to(self.origin)
        return 0

    cdef int move_to(self, const double* b) except -1 nogil:
        cdef Py_ssize_t j
        memcpy(self.b, b, self.p * sizeof(double))
        self.loss = self.likelihood.evaluate(b, self.gradient, self.hessian)
        for j in range(self.p):
            self.loss += self.ridge[j] * b[j] * b[j]
            self.gradient[j] += 2 * self.ridge[j] * b[j]
            self.hessian[j * self.p + j] += 2 * self.ridge[j]
        return 0

    cdef inline double penalty(self, const double* b) noexcept nogil:
        """alpha b'Pb, leaving its gradient in `pull`."""
        cdef double common = b[self.anchor] if self.anchor >= 0 else 0, total = 0, row
        cdef Py_ssize_t j, k
        for j in range(self.p):
            row = 0
            for k in range(self.p):
                row += self.P[j, k] * (b[k] - common)
            self.pull[j] = 2 * self.alpha * row
            total += row * (b[j] - common)
        return self.alpha * total

    cdef inline double objective(self) noexcept nogil:
        return self.loss + self.penalty(self.b)

    cdef inline double size(self, const double* change) noexcept nogil:
        """The most that any one weight's change moves a utility."""
        cdef double most = 0
        cdef Py_ssize_t j
        for j in range(self.p):
            most = max(most, fabs(change[j]) * self.reach[j])
        return most

    cdef bint minimize(self) except -1 nogil:
        """Damped Newton steps, until `b + step` is the solution."""
        cdef double before, descent, length
        cdef Py_ssize_t j, _
        for _ in range(MAX_STEPS):
            if self.find_step():
                return True
            before, descent = self.objective(), 0
            for j in range(self.p):
                descent -= (self.gradient[j] + self.pull[j]) * self.step[j]
            if descent <= 1e-18 * before:  # only rounding is left
                break
            memcpy(self.origin, self.b, self.p * sizeof(double))
            # Where probabilities are near 0 and 1 there is almost no curvature, and a full step is wild.
            length = min(1.0, (30 + 2 * self.size(self.b)) / self.size(self.step))
            while True:
                for j in range(self.p):
                    self.trial[j] = self.origin[j] + length * self.step[j]
                self.move_to(self.trial)
                if self.objective() <= before - 1e-4 * length * descent + 1e-14 * (before + self.likelihood.blocks):
                    break
                length *= 0.3
                if not length > 1e-30:
                    self.move_to(self.origin)
                    memset(self.step, 0, self.p * sizeof(double))
                    return False
        else:
            memset(self.step, 0, self.p * sizeof(double))
            return False
        memset(self.step, 0, self.p * sizeof(double))
        return True

    cdef bint find_step(self) except -1 nogil:
        """Minimize the quadratic model, by active sets if bounded. True if the step is small enough to trust."""
        cdef Py_ssize_t p = self.p, j, k, n, blocked, released, _
        cdef double length, steepest
        self.penalty(self.b)
        for j in range(p):
            self.step[j] = 0
            self.slope[j] = self.gradient[j]
            self.held[j] = self.nonnegative and self.b[j] == 0
        for _ in range(10 * p):
            n = self.solve_free()
            length, blocked = 1, -1
            if self.nonnegative:
                for k in range(n):
                    j = self.free[k]
                    if self.b[j] + self.step[j] + length * self.solution[k] < 0:
                        length, blocked = -(self.b[j] + self.step[j]) / self.solution[k], j
            for k in range(n):
                self.step[self.free[k]] += length * self.solution[k]
            if not self.nonnegative or (n == p and blocked < 0):
                break
            for j in range(p):
                if j == blocked or self.b[j] + self.step[j] < 0:
                    self.step[j], self.held[j] = -self.b[j], 1
                self.trial[j] = self.b[j] + self.step[j]
            self.penalty(self.trial)
            released, steepest = -1, 0
            for j in range(p):
                self.slope[j] = self.gradient[j]
                for k in range(p):
                    self.slope[j] += self.hessian[j * p + k] * self.step[k]
                if self.held[j] and self.slope[j] + self.pull[j] < steepest:
                    released, steepest = j, self.slope[j] + self.pull[j]
            if blocked < 0:
                if released < 0:
                    break
                self.held[released] = 0
        return self.size(self.step) <= self.tolerance

    cdef Py_ssize_t solve_free(self) except -1 nogil:
        """Put in `solution` the Newton step of the weights that are not held, list them in `free` and count them."""
        cdef Py_ssize_t p = self.p, a = self.anchor, n = 0, i, j, k
        cdef double* A = self.system
        cdef double* x = self.solution
        cdef double row
        for j in range(p):
            if not self.held[j]:
                self.free[n] = j
                n += 1
        for i in range(n):
            j = self.free[i]
            x[i] = -(self.slope[j] + self.pull[j])
            for k in range(i, n):
                A[i * n + k] = self.hessian[j * p + self.free[k]] + 2 * self.alpha * self.P[j, self.free[k]]
        if a >= 0 and n == p:  # the anchor's coordinate moves all the weights together, so P has no part in it
            x[a] = A[a * p + a] = 0
            for j in range(p):
                row = 0
                for k in range(p):
                    row += self.hessian[j * p + k]
                if j != a:
                    A[min(j, a) * p + max(j, a)] = row
                A[a * p + a] += row
                x[a] -= self.slope[j]
            A[a * p + a] = max(A[a * p + a], 1e-14 * self.hessian[a * p + a])
        solve_in_place(A, x, n)
        if a >= 0 and n == p:
            for j in range(p):
                if j != a:
                    x[j] += x[a]
        self.likelihood.spend(n * n * n + p * p)
        return n
