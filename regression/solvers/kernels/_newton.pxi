# Newton's method on a penalized `Loss`, along a path of penalties.

from libc.math cimport fabs, log
from libc.string cimport memcpy, memmove, memset

import numpy as np

cdef enum:
    MAX_STEPS = 500


cdef inline void solve_in_place(double* A, double* x, Py_ssize_t n) noexcept nogil:
    """x = A^-1 x by LDL' on the upper triangle. A pivot lost in rounding is raised, which only shortens the step."""
    cdef Py_ssize_t i, j, k
    cdef double factor
    cdef double* inverse = x + n  # x has room for n more numbers: first each pivot's floor, then its inverse
    for i in range(n):
        inverse[i] = 1e-14 * A[i * n + i]
    # Eliminate: row j -= (A_ij / A_ii) row i, for each j > i.
    for i in range(n):
        inverse[i] = 1 / max(fabs(A[i * n + i]), inverse[i])
        for j in range(i + 1, n):
            factor = A[i * n + j] * inverse[i]
            x[j] -= factor * x[i]
            for k in range(j, n):
                A[j * n + k] -= factor * A[i * n + k]
    # Substitute back: x_i = (x_i - sum_{j > i} A_ij x_j) / A_ii
    for i in range(n - 1, -1, -1):
        factor = x[i]
        for j in range(n - 1, i, -1):
            factor -= A[i * n + j] * x[j]
        x[i] = factor * inverse[i]


cdef class Newton:
    """Minimizes loss(b) + sum(ridge b^2) + alpha b'Pb, perhaps with the directed weights held to 0 or more.

    `reach` is each column's largest magnitude, and `directed` is 1 or 0 for each. If P ignores a shift of all the
    directed weights, `anchor` is the one that carries their common value, else -1. Keeping that value apart from P
    keeps it exact under a huge alpha.
    """
    cdef Loss likelihood
    cdef const double[:, ::1] P
    cdef const double[::1] ridge, reach, directed
    cdef Py_ssize_t[::1] free
    cdef Py_ssize_t p, anchor
    cdef bint nonnegative
    cdef bint exact  # whether `hessian` is kept
    cdef double alpha, tolerance, loss
    cdef list memory
    cdef double* b  # where `loss`, `gradient` and `hessian` hold; they include the ridge, but not P
    cdef double* gradient
    cdef double* hessian
    cdef double* step
    cdef double* origin
    cdef double* trial
    cdef double* pull  # P times some weights
    cdef double* apart  # some weights, less the common value
    cdef double* slope
    cdef double* held  # 1 where the step holds a weight at zero
    cdef double* system
    cdef double* solution

    def __cinit__(self, Loss likelihood not None, const double[:, ::1] P, const double[::1] ridge,
                  const double[::1] reach, const double[::1] directed, Py_ssize_t anchor, bint nonnegative,
                  double tolerance):
        cdef Py_ssize_t p = likelihood.p
        self.likelihood, self.P, self.ridge, self.reach, self.p = likelihood, P, ridge, reach, p
        self.directed, self.anchor, self.nonnegative, self.tolerance = directed, anchor, nonnegative, tolerance
        self.free, self.exact = np.empty(p, np.intp), True
        # One allocation, cut into the arrays in turn. `solution` takes 2p, for `solve_in_place`.
        self.memory = []
        self.b = <double*>zeros(self.memory, p * (11 + 2 * p))
        self.gradient, self.step, self.origin = self.b + p, self.b + 2 * p, self.b + 3 * p
        self.trial, self.pull, self.slope = self.b + 4 * p, self.b + 5 * p, self.b + 6 * p
        self.held, self.solution, self.hessian = self.b + 7 * p, self.b + 8 * p, self.b + 10 * p
        self.system, self.apart = self.hessian + p * p, self.hessian + 2 * p * p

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

    cdef inline bint bounded(self, Py_ssize_t j) noexcept nogil:
        return self.nonnegative and self.directed[j] != 0

    cdef void extrapolate(self, const double* alpha, double* coef) noexcept nogil:
        """Continue the parabola in log(alpha) through the three solutions before `coef`, to `alpha[3]`."""
        cdef double u = log(alpha[2] / alpha[3]), v = log(alpha[1] / alpha[3]), w = log(alpha[0] / alpha[3])
        cdef double second = u * w / ((u - v) * (w - v)), third = u * v / ((u - w) * (v - w))
        cdef Py_ssize_t j, p = self.p
        # Lagrange's form: b = b1 + second (b2 - b1) + third (b3 - b1), where bk is the solution k rows back.
        for j in range(p):
            coef[j] = coef[j - p] + second * (coef[j - 2 * p] - coef[j - p]) + third * (coef[j - 3 * p] - coef[j - p])

    cdef int try_guess(self, const double* guess) except -1 nogil:
        """Move to `guess`, unless it is worse. It may be anything, even NaN."""
        cdef double before = self.objective()
        cdef Py_ssize_t j
        memcpy(self.origin, self.b, self.p * sizeof(double))
        for j in range(self.p):
            self.trial[j] = max(guess[j], 0.0) if self.bounded(j) else guess[j]
            self.step[j] = self.trial[j] - self.b[j]
        if self.size(self.step) != 0:
            self.move_to(self.trial)
            if not self.objective() <= before:
                self.move_to(self.origin)
        return 0

    cdef int move_to(self, const double* b) except -1 nogil:
        cdef Py_ssize_t j
        memmove(self.b, b, self.p * sizeof(double))
        self.loss = self.likelihood.evaluate(b, self.gradient, self.hessian if self.exact else NULL)
        # The ridge adds r b^2 to the loss, 2 r b to the gradient, and 2 r to the Hessian's diagonal.
        for j in range(self.p):
            self.loss += self.ridge[j] * b[j] * b[j]
            self.gradient[j] += 2 * self.ridge[j] * b[j]
            if self.exact:
                self.hessian[j * self.p + j] += 2 * self.ridge[j]
        return 0

    cdef double penalty(self, const double* b) noexcept nogil:
        """alpha b'Pb, leaving its gradient in `pull`."""
        cdef double common = b[self.anchor] if self.anchor >= 0 else 0, total = 0, row
        cdef Py_ssize_t j, k
        for j in range(self.p):
            self.apart[j] = b[j] - common * self.directed[j]
        for j in range(self.p):
            row = 0
            for k in range(self.p):
                row += self.P[j, k] * self.apart[k]
            self.pull[j] = 2 * self.alpha * row
            total += row * self.apart[j]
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
        cdef double before, descent, length, rounding
        cdef Py_ssize_t j, _
        for _ in range(MAX_STEPS):
            if self.find_step():
                return True
            # descent = -(the objective's gradient) . step
            before, descent = self.objective(), 0
            for j in range(self.p):
                descent -= (self.gradient[j] + self.pull[j]) * self.step[j]
            if descent <= 1e-18 * before:  # only rounding is left
                return self.stay(converged=True)
            memcpy(self.origin, self.b, self.p * sizeof(double))
            # Where probabilities are near 0 and 1 there is almost no curvature, and a full step is wild.
            length = min(1.0, (30 + 2 * self.size(self.b)) / self.size(self.step))
            # Armijo's rule: shorten the step until the objective falls by 1e-4 of what its slope promises.
            rounding = 1e-14 * (before + self.likelihood.blocks)
            while True:
                for j in range(self.p):
                    self.trial[j] = self.origin[j] + length * self.step[j]
                self.move_to(self.trial)
                if self.objective() <= before - 1e-4 * length * descent + rounding:
                    break
                length *= 0.3
                if not length > 1e-30:
                    self.move_to(self.origin)
                    return self.stay(converged=False)
        return self.stay(converged=False)

    cdef inline bint stay(self, bint converged) noexcept nogil:
        """End the search at `b`, with no last step."""
        memset(self.step, 0, self.p * sizeof(double))
        return converged

    cdef bint find_step(self) except -1 nogil:
        """Minimize the quadratic model, by active sets if bounded. True if the step is small enough to trust."""
        cdef Py_ssize_t p = self.p, j, k, n, blocked, released, _
        cdef double length, steepest
        self.penalty(self.b)
        for j in range(p):
            self.step[j] = 0
            self.slope[j] = self.gradient[j]
            self.held[j] = self.bounded(j) and self.b[j] == 0
        for _ in range(10 * p):
            n = self.solve_free()
            # Go toward the free weights' solution, as far as the first that reaches zero.
            length, blocked = 1, -1
            if self.nonnegative:
                for k in range(n):
                    j = self.free[k]
                    if self.bounded(j) and self.b[j] + self.step[j] + length * self.solution[k] < 0:
                        length, blocked = -(self.b[j] + self.step[j]) / self.solution[k], j
            for k in range(n):
                self.step[self.free[k]] += length * self.solution[k]
            if not self.nonnegative or (n == p and blocked < 0):
                break
            # Hold that weight at zero.
            for j in range(p):
                if j == blocked or (self.bounded(j) and self.b[j] + self.step[j] < 0):
                    self.step[j], self.held[j] = -self.b[j], 1
                self.trial[j] = self.b[j] + self.step[j]
            # slope = gradient + Hessian step. If nothing blocked, release the held weight that most wants to rise.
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
        # (Hessian + 2 alpha P) x = -(slope + pull), in the free rows and columns
        for i in range(n):
            j = self.free[i]
            x[i] = -(self.slope[j] + self.pull[j])
            for k in range(i, n):
                A[i * n + k] = self.hessian[j * p + self.free[k]] + 2 * self.alpha * self.P[j, self.free[k]]
        # Let x_a move all the directed weights together, and each other x_j its own weight beside that. As P d = 0
        # for d = `directed`, P has no part in the anchor's row: A_aj = (Hessian d)_j, A_aa = d' Hessian d, and
        # x_a = -d' slope. Only directed weights are ever held, so they can all move if none is.
        if a >= 0 and n == p:
            x[a] = A[a * p + a] = 0
            for j in range(p):
                row = 0
                for k in range(p):
                    row += self.hessian[j * p + k] * self.directed[k]
                if j != a:
                    A[min(j, a) * p + max(j, a)] = row
                A[a * p + a] += row * self.directed[j]
                x[a] -= self.slope[j] * self.directed[j]
            A[a * p + a] = max(A[a * p + a], 1e-14 * self.hessian[a * p + a])
        solve_in_place(A, x, n)
        # Back to one step for each weight: x_j + d_j x_a.
        if a >= 0 and n == p:
            for j in range(p):
                if j != a:
                    x[j] += x[a] * self.directed[j]
        self.likelihood.spend(n * n * n + p * p)
        return n
