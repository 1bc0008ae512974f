# The deviance, -2 log marginal likelihood, as a function of the groups' log penalties: along a line, and near a point.

from scipy.linalg.lapack import dposv, dtrtri

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_PI, exp, log

cdef double LEAST_SQUARES = 1e-300  # stands for a perfect fit
cdef double FLAT = 1e-6  # a slope this small ends the search for a peak
cdef double LONGEST_STEP = 2  # in any one log penalty
cdef Py_ssize_t MAX_STEPS = 500


@cython.final
cdef class Line:
    """The deviance, up to a constant, as one group's penalty takes each of `penalties` and the others stay.

    The triangle's columns are the other groups', of which `others` gives the groups, then this group's, and then y.
    """

    cdef Triangle triangle
    cdef const Py_ssize_t[::1] others
    cdef const double[::1] penalties
    cdef double[::1] roots, sums, left, product, deviance
    cdef double[:, ::1] T, B
    cdef Py_ssize_t size  # of the group
    cdef double freedom

    def __init__(self, Triangle triangle not None, const Py_ssize_t[::1] others, const double[::1] penalties,
                 double freedom):
        self.triangle, self.others, self.penalties, self.freedom = triangle, others, penalties, freedom
        self.size = triangle.n - 1 - others.shape[0]
        if self.size < 1 or not penalties.shape[0]:
            raise ValueError("the group must have a column and a penalty")
        self.roots, self.sums = np.zeros(triangle.n), np.empty(triangle.n)
        count = penalties.shape[0]
        self.left, self.product, self.deviance = np.empty(count), np.empty(count), np.empty(count)
        self.T, self.B = np.empty((triangle.n, triangle.n)), np.empty((self.size + 1, self.size + 1))

    def deviances(self, list logs):
        """At these log penalties of all the groups."""
        self.trace(logs)
        return np.array(self.deviance)

    def top(self, list logs):
        """The place of the least of the `deviances`. Of several that are equal but for rounding, the last."""
        cdef Py_ssize_t i, place = 0
        self.trace(logs)
        cdef double least = self.deviance[0]
        for i in range(self.deviance.shape[0]):
            least = min(least, self.deviance[i])
            if self.deviance[i] <= least + 1e-9:
                place = i
        return place

    @cython.boundscheck(True)
    cdef int fit_others(self, list logs) except -1:
        cdef Py_ssize_t j
        for j in range(self.others.shape[0]):
            self.roots[j] = exp(<double>logs[self.others[j]] / 2)
        return self.triangle.penalize(&self.roots[0], &self.T[0, 0])

    cdef void bidiagonalize(self) noexcept:
        """Rotate the rows and the group's columns, which changes no ridge regression, to Golub and Kahan's form.

                    y   the group
            B = | b_0  a_1          |
                |      b_1  a_2     |
                |           b_2     |
        """
        cdef Py_ssize_t i, j, m = self.size, first = self.others.shape[0]
        cdef double* corner
        for i in range(m + 1):
            self.B[i, 0] = self.T[first + i, first + m]
            for j in range(m):
                self.B[i, 1 + j] = self.T[first + i, first + j]
        for j in range(m):
            corner = &self.B[j, j]
            clear_column(corner, corner + m + 1, m - j, m + 1 - j, m + 1, &self.sums[0])
            clear_row(corner + 1, m - j, m - j, m + 1)

    cdef int trace(self, list logs) except -1:
        """Set `deviance` to freedom x log(objective) + log det(I + X'X / k), for each penalty k.

        In `bidiagonalize`'s form the columns form a chain. Let left_j be the least objective for a target of 1 in row
        j, by the columns after j. It is 1 in the last row. A weight z on column j then costs c z^2, where
        c = k + b_j^2 left_j, so left_{j-1} = min (1 - a_j z)^2 + c z^2 = c / (a_j^2 + c). The objective is
        b_0^2 left_0, and the determinant is the product of the (a_j^2 + c) / k. Nothing is subtracted.
        """
        cdef Py_ssize_t i, j, count = self.penalties.shape[0]
        cdef const double* k = &self.penalties[0]
        cdef double* left = &self.left[0]
        cdef double* product = &self.product[0]
        cdef double* deviance = &self.deviance[0]
        cdef double a2, b2, c, most, bound = 1
        self.fit_others(logs)
        self.bidiagonalize()
        for i in range(count):
            left[i], product[i], deviance[i] = 1, 1, 0
        for j in range(self.size, 0, -1):
            a2, b2 = self.B[j - 1, j] ** 2, self.B[j, j] ** 2
            # Logarithms are slow, so one is taken only when a product might overflow. The first penalty is the least.
            most = 1 + (a2 + b2) / k[0]
            if not bound * most < 1e300:
                bound = 1
                for i in range(count):
                    deviance[i] += log(product[i])
                    product[i] = 1
            bound *= most
            for i in range(count):
                c = k[i] + b2 * left[i]
                left[i] = c / (a2 + c)
                product[i] *= (a2 + c) / k[i]
        b2 = self.B[0, 0] ** 2
        for i in range(count):
            deviance[i] += log(product[i]) + self.freedom * log(b2 * left[i] + LEAST_SQUARES)
        return 0


@cython.final
cdef class Posterior:
    """The weights' normal posterior at fixed log penalties, for a triangle of [1, X, y] that stands for n rows."""

    cdef Triangle triangle
    cdef const Py_ssize_t[::1] group_of  # each column of X
    cdef double n
    cdef readonly list logs
    cdef readonly object weights  # the intercept first
    cdef readonly object root  # root @ root.T, times the noise variance, is their covariance
    cdef readonly double variance  # of the noise, at its most likely
    cdef readonly double deviance

    @cython.boundscheck(True)
    def __init__(self, Triangle triangle not None, const Py_ssize_t[::1] group_of, double n, list logs):
        cdef Py_ssize_t j, last = triangle.n - 1
        self.triangle, self.group_of, self.n, self.logs = triangle, group_of, n, logs
        factor = np.empty((last + 1, last + 1))
        cdef double[:, ::1] T = factor
        cdef double[::1] roots = np.zeros(last + 1)
        # volume = log det(X'X + K) - log det(K) for the centred columns, where K holds the penalties
        cdef double volume = 0
        for j in range(1, last):
            roots[j] = exp(<double>logs[group_of[j - 1]] / 2)
        triangle.penalize(&roots[0], &T[0, 0])
        for j in range(1, last):
            volume += 2 * log(fabs(T[j, j]) / roots[j])
        self.root = dtrtri(factor[:last, :last])[0]
        self.weights = self.root.dot(factor[:last, last])
        self.variance = max(T[last, last] ** 2 / (n - 1), LEAST_SQUARES)
        self.deviance = (n - 1) * (log(2 * M_PI * self.variance) + 1) + volume

    def __reduce__(self):
        return Posterior, (self.triangle, np.asarray(self.group_of), self.n, self.logs)

    @cython.boundscheck(True)
    def summit(self, const double[::1] least, const double[::1] most):
        """The posterior at the nearest peak within these bounds, by Levenberg and Marquardt's damped Newton steps."""
        cdef Posterior trial, fit = self
        cdef Py_ssize_t g, groups = len(self.logs)
        cdef double damping = 0, steepest, longest, promised
        cdef const double[::1] step
        slopes, system = np.empty(groups), np.empty((groups, groups))
        cdef double[::1] gradient = slopes
        cdef double[:, ::1] damped = system, hessian = np.empty((groups, groups))
        fit.differentiate(gradient, hessian)
        for _ in range(MAX_STEPS):
            PyErr_CheckSignals()
            damped[:, :] = hessian
            steepest = 0
            for g in range(groups):
                if fit.logs[g] <= least[g] if gradient[g] > 0 else fit.logs[g] >= most[g]:  # held at its bound
                    gradient[g], damped[g, g] = 0, LARGE
                damped[g, g] += damping + FLAT / 10
                steepest = max(steepest, fabs(gradient[g]))
            if steepest <= FLAT:
                break
            step, is_not_convex = dposv(system, slopes)[1:]
            if not is_not_convex:
                longest, promised = LONGEST_STEP, 0
                for g in range(groups):
                    longest, promised = max(longest, fabs(step[g])), promised + step[g] * gradient[g]
                if promised <= 1e-13 * fabs(fit.deviance):  # only rounding is left
                    break
                logs = [fit.logs[g] - step[g] * LONGEST_STEP / longest for g in range(groups)]
                logs = [min(max(logs[g], least[g]), most[g]) for g in range(groups)]
                trial = Posterior(self.triangle, self.group_of, self.n, logs)
                if trial.deviance < fit.deviance:
                    fit, damping = trial, damping / 8
                    fit.differentiate(gradient, hessian)
                    continue
            damping = max(4 * damping, steepest / LONGEST_STEP)
        return fit

    cdef int differentiate(self, double[::1] gradient, double[:, ::1] hessian) except -1:
        """In units of the priors' widths, let u be the weights and S their covariance. With sums over the groups,

            gradient = sum(u^2 + diag(S) - 1)
            Hessian = diag(sum(u^2 + diag(S))) - sum(S^2 + 2 S u u' + (u u')^2 / (n - 1))
        """
        cdef Py_ssize_t i, j, g, h, size = self.triangle.n - 2
        cdef const double[:, :] covariance = self.root.dot(self.root.T)
        cdef const double[:] weights = self.weights
        cdef double[::1] roots = np.empty(size), u = np.empty(size)
        cdef double S, product
        gradient[:] = 0
        hessian[:, :] = 0
        for i in range(size):
            roots[i] = exp(<double>self.logs[self.group_of[i]] / 2)
            u[i] = roots[i] * weights[1 + i] / sqrt(self.variance)
        for i in range(size):
            g = self.group_of[i]
            for j in range(size):
                h, S, product = self.group_of[j], roots[i] * covariance[1 + i, 1 + j] * roots[j], u[i] * u[j]
                hessian[g, h] -= S * (S + 2 * product) + product * product / (self.n - 1)
                if i == j:
                    gradient[g] += product + S - 1
                    hessian[g, g] += product + S
        return 0
