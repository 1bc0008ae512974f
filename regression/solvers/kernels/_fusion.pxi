# An exact solver for penalties that are sums of absolute differences between weights.
#
# Lay the weights out in a row: in the chain's order for total variation, or by rising value when all pairs are
# penalized. They are then a common level plus *steps*, each of which lifts every weight from some place on:
#
#     weights   2 2 5 5 5 6   =   2 x (1 1 1 1 1 1)  +  3 x (0 0 1 1 1 1)  +  1 x (0 0 0 0 0 1)
#
# The penalty is linear in the steps' heights: a step costs its height for each penalized pair that it separates. So
# this is non-negative least squares, and Lawson and Hanson's method applies. Fit the present steps, drop any whose
# height reaches zero, add the one that would help most, and repeat. Weights with no step between them are equal.
#
# Weights of unknown direction come last in the row, and stand *alone*: each has a step of its own, from zero.

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs, hypot, sqrt
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

ENTRY = np.dtype([("pull", np.float64), ("column", np.intp)], align=True)
cdef Py_ssize_t MOST_OFFERS = 24  # that are tried after one measurement
cdef double STALE = 0.5  # an offer that has kept less than this share of its gain is passed over
cdef double DESCENT = 0.3  # the penalty of one stage, as a share of the last
cdef double NEARLY = 1.1  # a stage is done when no step would gain at this multiple of its penalty


cdef struct Entry:
    double pull  # of the residuals on this weight: X'(y - Xw)
    Py_ssize_t column


cdef int by_pull(const void* left, const void* right) noexcept nogil:
    cdef double a = (<const Entry*>left).pull, b = (<const Entry*>right).pull
    return (a > b) - (a < b)


@cython.final
cdef class FusionSolver:
    """Minimizes w'Gw - 2 xy'w + alpha x penalty. Each `solve` starts from the last one's answer.

    `matrix` has a row for each weight: it is G, or if `wide` it is X', where G = X'X. `rounding` is the least
    eigenvalue that counts. The first `joined` weights, at least one, are penalized for their differences, and the
    others for their size. A step s is kept with its *image*, the sum of the rows that it lifts: Gs, or Xs.
    """

    cdef object wide_matrix  # as an array, or None
    cdef const double[:, ::1] matrix
    cdef const double[::1] xy
    cdef double[:, ::1] images  # by `slot`, without the steps' signs
    cdef Py_ssize_t[::1] slot  # of each step. Those past the last step are free
    cdef double[::1] fitted, measured  # the image of the weights: now, and when `tail` was set
    cdef Entry[::1] offers  # places for new steps, each with its `pull` the fall that it promises, negated
    cdef double[::1] tail, jump  # for each place: the total pull from there on, and the rise of the weights there
    cdef double[::1] height, sign  # for each step
    cdef double[::1] slope, move  # for each step: how fast half the objective falls with its height, and Newton's step
    cdef double[:, ::1] factor  # the lower Cholesky factor of the steps' Gram matrix
    cdef Py_ssize_t[::1] place  # of each step; step 0 is the common level, at place 0 and of either sign
    cdef unsigned char[::1] taken  # whether a place has a step
    cdef Entry[::1] row  # the weights as they are laid out
    cdef Py_ssize_t p, length, joined, steps  # `length` is that of an image
    cdef bint all_pairs
    cdef double rounding
    cdef double stage  # the penalty that is being solved for

    def __init__(self, matrix, bint wide, const double[::1] xy, Py_ssize_t joined, bint all_pairs, double rounding):
        self.matrix, self.wide_matrix, self.xy = matrix, matrix if wide else None, xy
        self.p, self.length = len(xy), self.matrix.shape[1]
        self.joined, self.all_pairs, self.rounding = joined, all_pairs, rounding
        if not 1 <= joined <= self.p == self.matrix.shape[0] or not self.length or not (wide or self.length == self.p):
            raise ValueError("there must be a joined weight, and a row of the matrix for each weight")
        self.stage = INFINITY
        room = min(self.p, self.length + 16)
        self.tail, self.jump = np.zeros((2, self.p))
        self.height, self.sign, self.slope, self.move = np.zeros((4, room))
        self.fitted, self.measured = np.zeros((2, self.length))
        self.factor, self.images = np.zeros((room, room)), np.zeros((room, self.length))
        self.place, self.slot = np.zeros(room, np.intp), np.arange(room, dtype=np.intp)
        self.taken = np.zeros(self.p, np.uint8)
        row, self.offers = np.zeros((2, self.p), ENTRY)
        row["column"] = np.arange(self.p)
        self.row = row
        self.make_image(0)
        self.add_step(0, 1)

    def solve(self, double alpha, double tolerance, double[::1] out):
        """Write the weights to `out`. Returns whether no step could gain more than `tolerance` for its height.

        A wide problem comes down to alpha in stages. Begun at a small penalty, it would use up its few degrees of
        freedom on the wrong steps, and then have to exchange them one by one.
        """
        cdef Py_ssize_t i, offered, refinements = 0
        cdef double worst, least_gain, holding
        if out.shape[0] != self.p:
            raise ValueError("out must have one entry for each column")
        self.stage = alpha if self.wide_matrix is None else max(self.stage, alpha)
        for _ in range(1000 + 200 * self.p):
            PyErr_CheckSignals()
            self.measure()
            if self.stage > alpha:
                holding = self.holding_penalty()
                if holding <= NEARLY * self.stage:
                    self.stage, refinements = max(alpha, DESCENT * min(self.stage, holding)), 0
            # slope = sign x (the pull on the weights that the step lifts) - alpha / 2 x cost. At the best heights, 0.
            worst = 0
            for i in range(self.steps):
                self.slope[i] = self.sign[i] * self.tail[self.place[i]] - self.stage / 2 * self.cost(self.place[i])
                worst = max(worst, fabs(self.slope[i]))
            if worst > tolerance and refinements < 4:
                refinements += 1
                self.fit_heights()
                continue
            # What refinement cannot remove is rounding error, and a new step must stand out from it.
            refinements, least_gain = 0, max(tolerance, 4 * worst)
            offered = self.list_offers(self.stage, least_gain)
            if offered == 0 or self.steps == self.place.shape[0]:
                if self.stage == alpha:
                    self.write_weights(out)
                    return offered == 0
                self.stage = alpha
                continue
            # Measuring a wide matrix takes a pass over it all, so one measurement serves several steps.
            for i in range(1 if self.wide_matrix is None else min(offered, MOST_OFFERS)):
                if self.steps < self.place.shape[0]:
                    self.take_offer(self.offers[i].column, self.stage, least_gain, stale=i > 0)
        self.write_weights(out)
        return False

    cdef double holding_penalty(self) noexcept:
        """The least alpha at which no step would gain by rising."""
        cdef Py_ssize_t place
        cdef double penalty = 0
        for place in range(1, self.p):
            penalty = max(penalty, 2 * self.gain(place, 0) / self.cost(place))
        return penalty

    cdef void take_offer(self, Py_ssize_t place, double alpha, double least_gain, bint stale):
        """Add a step and fit the heights. If the weights have moved since `measure`, only if it still gains enough."""
        cdef const double* image = self.make_image(place)
        cdef double promised = self.gain(place, alpha)
        if stale:
            self.tail[place] += dot(image, &self.measured[0], self.length) - dot(image, &self.fitted[0], self.length)
            if self.gain(place, alpha) <= max(least_gain, STALE * promised):
                return
        self.slope[self.steps] = self.gain(place, alpha)
        self.add_step(place, 1 if self.tail[place] > 0 else -1)
        self.fit_heights()

    cdef inline double cost(self, Py_ssize_t place) noexcept:
        """The number of penalized pairs that a step here separates. A lone weight is paired with zero."""
        if place >= self.joined:
            return self.joined if self.all_pairs else 1
        return <double>place * (self.joined - place) if self.all_pairs else place > 0

    cdef inline double gain(self, Py_ssize_t place, double alpha) noexcept:
        """How fast half the objective falls as a new step here rises."""
        cdef bint only_up = self.all_pairs and place < self.joined
        return (self.tail[place] if only_up else fabs(self.tail[place])) - alpha / 2 * self.cost(place)

    cdef Py_ssize_t list_offers(self, double alpha, double least_gain) noexcept:
        """Each run's best place for a new step, if it gains enough, best first. Gives their number.

        They are judged as if the columns were orthogonal. A lone weight is a run of its own.
        """
        cdef Py_ssize_t i, end, best, start = 0, count = 0
        cdef double gain, fall, best_fall
        # A step that cuts a run of equal weights into a and b of them lowers the objective by gain^2 (1/a + 1/b).
        for end in range(1, self.joined + 1):
            if end == self.joined or self.taken[end]:
                best, best_fall = 0, 0
                for i in range(start + 1, end):
                    gain = self.gain(i, alpha)
                    if gain > least_gain:
                        fall = gain * gain * (end - start) / (<double>(i - start) * (end - i))
                        if fall > best_fall:
                            best, best_fall = i, fall
                if best:
                    self.offers[count] = Entry(-best_fall, best)
                    count += 1
                start = end
        for i in range(self.joined, self.p):
            gain = self.gain(i, alpha)
            if not self.taken[i] and gain > least_gain:
                self.offers[count] = Entry(-gain * gain, i)
                count += 1
        qsort(&self.offers[0], count, sizeof(Entry), by_pull)
        return count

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

    cdef inline double* image(self, Py_ssize_t step) noexcept:
        return &self.images[self.slot[step], 0]

    cdef double* make_image(self, Py_ssize_t place) noexcept:
        """That of a new step: the image of the next step along, and the rows between the two."""
        cdef Py_ssize_t i, end = place + 1
        cdef double* image = self.image(self.steps)
        memset(image, 0, self.length * sizeof(double))
        while end < self.joined and not self.taken[end]:
            end += 1
        for i in range(place, end):
            add_multiple(image, 1, &self.matrix[self.row[i].column, 0], self.length)
        for i in range(self.steps):
            if self.place[i] == end < self.joined:
                add_multiple(image, 1, self.image(i), self.length)
        return image

    cdef void measure(self):
        """Set `tail` to the total pull on the weights from each place on."""
        cdef Py_ssize_t i
        # pull = X'y - Gw
        self.measured[:] = self.fitted
        cdef const double[::1] product = self.fitted
        if self.wide_matrix is not None:
            product = self.wide_matrix @ self.fitted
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
        cdef const double* image = self.image(new)
        cdef double* line = &self.factor[new, 0]
        self.place[new], self.sign[new], self.height[new] = place, sign, 0
        if self.wide_matrix is None:
            for i in range(self.p):
                self.row[i].pull = image[self.row[i].column]
            self.sum_tails()
        for i in range(new + 1):
            line[i] = self.tail[self.place[i]] if self.wide_matrix is None else dot(self.image(i), image, self.length)
            line[i] *= self.sign[i] * sign
        self.substitute_forward(line)
        cdef double pivot = line[new]
        for i in range(new):
            pivot -= line[i] * line[i]
        if pivot <= self.rounding:
            # The data cannot tell this step from the others. A tiny pivot sends the next move along that tie until
            # a height reaches zero. The common level has no such bound, and a huge pivot holds it at zero.
            pivot = self.rounding if new else 1e300
        line[new] = sqrt(pivot)
        self.taken[place] = True
        self.steps += 1

    cdef void substitute_forward(self, double* vector) noexcept:
        """vector = L^-1 vector. Its leading zeros stay, and mostly only the newest step has a slope."""
        cdef Py_ssize_t i, first = 0
        while first < self.steps and vector[first] == 0:
            first += 1
        for i in range(first, self.steps):
            vector[i] = (vector[i] - dot(&self.factor[i, first], vector + first, i - first)) / self.factor[i, i]

    cdef void fit_heights(self) noexcept:
        """Take a Newton step. Where a height would pass zero, stop there, drop that step, and go on."""
        cdef Py_ssize_t i, blocking
        cdef double share
        while True:
            # L L' move = slope
            self.move[:self.steps] = self.slope[:self.steps]
            self.substitute_forward(&self.move[0])
            for i in range(self.steps - 1, -1, -1):
                self.move[i] /= self.factor[i, i]
                add_multiple(&self.move[0], -self.move[i], &self.factor[i, 0], i)
            # The largest share of the move that keeps every height + share x move at 0 or more.
            blocking, share = 0, 1
            for i in range(1, self.steps):
                if self.height[i] + share * self.move[i] < 0 and self.move[i] < 0:
                    blocking, share = i, -self.height[i] / self.move[i]
            for i in range(self.steps):
                self.height[i] += share * self.move[i]
                self.slope[i] *= 1 - share
            if blocking == 0:
                break
            self.drop_step(blocking)
        self.fitted[:] = 0
        for i in range(self.steps):
            add_multiple(&self.fitted[0], self.sign[i] * self.height[i], self.image(i), self.length)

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
            self.slot[i], self.slot[i + 1] = self.slot[i + 1], self.slot[i]
            memcpy(&self.factor[i, 0], &self.factor[i + 1, 0], (i + 2) * sizeof(double))
        # Givens' rotation turns row j's last two entries (a, b) into (hypot(a, b), 0), and keeps L L' as it is.
        for j in range(dropped, self.steps):
            length = hypot(self.factor[j, j], self.factor[j, j + 1])
            cosine, sine = self.factor[j, j] / length, self.factor[j, j + 1] / length
            for i in range(j, self.steps):
                left, right = self.factor[i, j], self.factor[i, j + 1]
                self.factor[i, j], self.factor[i, j + 1] = cosine * left + sine * right, cosine * right - sine * left
