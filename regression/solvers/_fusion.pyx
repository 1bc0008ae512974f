"""An exact solver for penalties that are sums of absolute differences between weights.

Lay the weights out in a row: in the chain's order for total variation, or by rising value when all pairs are
penalized. They are then a common level plus *steps*, each of which lifts every weight from some place on:

    weights   2 2 5 5 5 6   =   2 x (1 1 1 1 1 1)  +  3 x (0 0 1 1 1 1)  +  1 x (0 0 0 0 0 1)

The penalty is linear in the steps' heights: a step costs its height for each penalized pair that it separates. So this
is non-negative least squares, and Lawson and Hanson's method applies. Fit the present steps, drop any whose height
reaches zero, add the one that would help most, and repeat. Weights with no step between them are exactly equal.

Weights of unknown direction come last in the row, and stand *alone*: each has a step of its own, from zero.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, hypot, sqrt
from libc.stdlib cimport qsort


cdef struct Entry:
    double pull  # of the residuals on this weight: X'(y - Xw)
    Py_ssize_t column


cdef int by_pull(const void* left, const void* right) noexcept nogil:
    cdef double a = (<const Entry*>left).pull, b = (<const Entry*>right).pull
    return (a > b) - (a < b)


cdef class FusionSolver:
    """Minimizes w'Gw - 2 xy'w + alpha x penalty. Each `solve` starts from the last one's answer.

    `times_gram(w)` is Gw, `rank` bounds the rank of G, and `rounding` is the least eigenvalue that counts. The
    first `joined` weights, at least one, are penalized for their differences, and the others for their size.
    """

    cdef object times_gram, probe
    cdef const double[::1] xy
    cdef double[::1] probe_view  # of `probe`, the weights that `times_gram` is asked about
    cdef double[::1] tail, jump  # for each place: the total pull from there on, and the rise of the weights there
    cdef double[::1] height, sign  # for each step
    cdef double[::1] slope, move  # for each step: how fast half the objective falls with its height, and Newton's step
    cdef double[:, ::1] factor  # the lower Cholesky factor of the steps' Gram matrix
    cdef Py_ssize_t[::1] place  # of each step; step 0 is the common level, at place 0 and of either sign
    cdef unsigned char[::1] taken  # whether a place has a step
    cdef Entry[::1] row  # the weights as they are laid out
    cdef Py_ssize_t p, joined, steps
    cdef bint all_pairs
    cdef double rounding

    def __init__(self, times_gram, const double[::1] xy, Py_ssize_t joined, bint all_pairs, Py_ssize_t rank,
                 double rounding):
        self.times_gram, self.xy, self.p = times_gram, xy, len(xy)
        self.joined, self.all_pairs, self.rounding = joined, all_pairs, rounding
        if not 1 <= joined <= self.p or rank < 0:
            raise ValueError("there must be a joined column, and the rank cannot be negative")
        room = min(self.p, rank + 16)
        self.probe_view = self.probe = np.zeros(self.p)
        self.tail, self.jump = np.zeros((2, self.p))
        self.height, self.sign, self.slope, self.move = np.zeros((4, room))
        self.factor = np.zeros((room, room))
        self.place = np.zeros(room, np.intp)
        self.taken = np.zeros(self.p, np.uint8)
        row = np.zeros(self.p, np.dtype([("pull", np.float64), ("column", np.intp)], align=True))
        row["column"] = np.arange(self.p)
        self.row = row
        self.add_step(0, 1)

    def solve(self, double alpha, double tolerance, double[::1] out):
        """Write the weights to `out`. Returns whether no step could gain more than `tolerance` for its height."""
        cdef Py_ssize_t i, best, refinements = 0
        cdef double worst
        if out.shape[0] != self.p:
            raise ValueError("out must have one entry for each column")
        for _ in range(1000 + 200 * self.p):
            PyErr_CheckSignals()
            self.measure()
            # slope = sign x (the pull on the weights that the step lifts) - alpha / 2 x cost. At the best heights, 0.
            worst = 0
            for i in range(self.steps):
                self.slope[i] = self.sign[i] * self.tail[self.place[i]] - alpha / 2 * self.cost(self.place[i])
                worst = max(worst, fabs(self.slope[i]))
            if worst > tolerance and refinements < 4:
                refinements += 1
            else:
                # What refinement cannot remove is rounding error, and a new step must stand out from it.
                best = self.best_place(alpha, max(tolerance, 4 * worst))
                if best == 0 or self.steps == self.place.shape[0]:
                    self.write_weights(out)
                    return best == 0
                self.slope[self.steps] = self.gain(best, alpha)
                refinements = 0
                self.add_step(best, 1 if self.tail[best] > 0 else -1)
            self.fit_heights()
        self.write_weights(out)
        return False

    cdef inline double cost(self, Py_ssize_t place) noexcept:
        """The number of penalized pairs that a step here separates. A lone weight is paired with zero."""
        if place >= self.joined:
            return self.joined if self.all_pairs else 1
        return <double>place * (self.joined - place) if self.all_pairs else place > 0

    cdef inline double gain(self, Py_ssize_t place, double alpha) noexcept:
        """How fast half the objective falls as a new step here rises."""
        cdef bint only_up = self.all_pairs and place < self.joined
        return (self.tail[place] if only_up else fabs(self.tail[place])) - alpha / 2 * self.cost(place)

    cdef Py_ssize_t best_place(self, double alpha, double least_gain) noexcept:
        """Where a new step would help most if the columns were orthogonal, or 0 if none gains enough."""
        cdef Py_ssize_t i, end, start = 0, best = 0
        cdef double gain, fall, best_fall = 0
        # A step that cuts a run of equal weights into a and b of them lowers the objective by gain^2 (1/a + 1/b).
        for end in range(1, self.joined + 1):
            if end == self.joined or self.taken[end]:
                for i in range(start + 1, end):
                    gain = self.gain(i, alpha)
                    fall = gain * gain * (end - start) / (<double>(i - start) * (end - i))
                    if gain > least_gain and fall > best_fall:
                        best, best_fall = i, fall
                start = end
        for i in range(self.joined, self.p):
            gain = self.gain(i, alpha)
            if not self.taken[i] and gain > least_gain and gain * gain > best_fall:
                best, best_fall = i, gain * gain
        return best

    cdef void write_weights(self, double[::1] out) noexcept:
        """Each weight is the sum of sign x height over the steps up to its place."""
        cdef Py_ssize_t i
        cdef double level = 0
        for i in range(self.steps):
            self.jump[self.place[i]] = self.sign[i] * self.height[i]
        for i in range(self.p):
            if i >= self.joined:
                level = 0
            if self.taken[i]:
                level += self.jump[i]
            out[self.row[i].column] = level

    cdef const double[::1] gram_times_probe(self):
        cdef const double[::1] product = self.times_gram(self.probe)
        if product.shape[0] != self.p:
            raise ValueError("times_gram must give one entry for each column")
        return product

    cdef void measure(self):
        """Set `tail` to the total pull on the weights from each place on."""
        cdef Py_ssize_t i
        # pull = X'y - Gw
        self.write_weights(self.probe_view)
        cdef const double[::1] product = self.gram_times_probe()
        for i in range(self.p):
            self.row[i].pull = self.xy[self.row[i].column] - product[self.row[i].column]
        if self.all_pairs:
            self.sort_equal_weights()
        self.sum_tails()

    cdef void sort_equal_weights(self) noexcept:
        """Equal weights may stand in any order. The best to lift are those pulled hardest, so they go last."""
        cdef Py_ssize_t i, start = 0
        for i in range(1, self.joined + 1):
            if i == self.joined or self.taken[i]:
                qsort(&self.row[start], i - start, sizeof(Entry), by_pull)
                start = i

    cdef void sum_tails(self) noexcept:
        """tail_i = pull_i + pull_{i+1} + ..., over the weights that a step at i lifts."""
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.joined, self.p):
            self.tail[i] = self.row[i].pull
        for i in range(self.joined - 1, -1, -1):
            total += self.row[i].pull
            self.tail[i] = total

    cdef void add_step(self, Py_ssize_t place, double sign):
        """Add the step s = sign x (0 ... 0 1 ... 1) to the steps S, at height 0. The factor L gains a line:

            | L    0 |
            | l'   d |      where L l = S'Gs, and d^2 = s'Gs - l'l is the pivot
        """
        cdef Py_ssize_t i, new = self.steps
        for i in range(self.p):
            self.probe_view[self.row[i].column] = sign if i == place or place < i < self.joined else 0
        cdef const double[::1] product = self.gram_times_probe()
        for i in range(self.p):
            self.row[i].pull = product[self.row[i].column]
        self.sum_tails()
        cdef double* line = &self.factor[new, 0]
        for i in range(new):
            line[i] = self.sign[i] * self.tail[self.place[i]]
        self.substitute_forward(line)
        cdef double pivot = sign * self.tail[place]
        for i in range(new):
            pivot -= line[i] * line[i]
        if pivot <= self.rounding:
            # The data cannot tell this step from the others. A tiny pivot sends the next move along that tie until
            # a height reaches zero. The common level has no such bound, and a huge pivot holds it at zero.
            pivot = self.rounding if new else 1e300
        line[new] = sqrt(pivot)
        self.place[new], self.sign[new], self.height[new] = place, sign, 0
        self.taken[place] = True
        self.steps += 1

    cdef void substitute_forward(self, double* vector) noexcept:
        """vector = L^-1 vector"""
        cdef Py_ssize_t i, j
        cdef double rest
        for i in range(self.steps):
            rest = vector[i]
            for j in range(i):
                rest -= self.factor[i, j] * vector[j]
            vector[i] = rest / self.factor[i, i]

    cdef void fit_heights(self) noexcept:
        """Take a Newton step. Where a height would pass zero, stop there, drop that step, and go on."""
        cdef Py_ssize_t i, j, blocking
        cdef double share
        while True:
            # L L' move = slope
            self.move[:self.steps] = self.slope[:self.steps]
            self.substitute_forward(&self.move[0])
            for i in range(self.steps - 1, -1, -1):
                self.move[i] /= self.factor[i, i]
                for j in range(i):
                    self.move[j] -= self.factor[i, j] * self.move[i]
            # The largest share of the move that keeps every height + share x move at 0 or more.
            blocking, share = 0, 1
            for i in range(1, self.steps):
                if self.height[i] + share * self.move[i] < 0 and self.move[i] < 0:
                    blocking, share = i, -self.height[i] / self.move[i]
            for i in range(self.steps):
                self.height[i] += share * self.move[i]
                self.slope[i] *= 1 - share
            if blocking == 0:
                return
            self.drop_step(blocking)

    cdef void drop_step(self, Py_ssize_t dropped) noexcept:
        """Take a row out of the factor, and rotate pairs of columns to make it triangular again.

            x . . .
            x x . .   dropped       x . . .         x . .
            x x x .            ->   x x x .    ->   x x .
            x x x x                 x x x x         x x x
        """
        cdef Py_ssize_t i, j
        cdef double length, cosine, sine, left, right
        self.taken[self.place[dropped]] = False
        self.steps -= 1
        for i in range(dropped, self.steps):
            self.place[i], self.sign[i] = self.place[i + 1], self.sign[i + 1]
            self.height[i], self.slope[i] = self.height[i + 1], self.slope[i + 1]
            for j in range(i + 2):
                self.factor[i, j] = self.factor[i + 1, j]
        # Givens' rotation turns row j's last two entries (a, b) into (hypot(a, b), 0), and keeps L L' as it is.
        for j in range(dropped, self.steps):
            length = hypot(self.factor[j, j], self.factor[j, j + 1])
            cosine, sine = self.factor[j, j] / length, self.factor[j, j + 1] / length
            for i in range(j, self.steps):
                left, right = self.factor[i, j], self.factor[i, j + 1]
                self.factor[i, j], self.factor[i, j + 1] = cosine * left + sine * right, cosine * right - sine * left
