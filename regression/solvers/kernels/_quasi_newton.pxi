# Limited-memory BFGS. A Hessian costs p^2 for each row and a gradient p, so with many columns many cheap steps win.

cimport cython

cdef enum:
    PAIRS = 10  # the latest moves that are remembered
    SLOTS = PAIRS + 1  # one more takes the move that is being made
    MOST_CHEAP_STEPS = 300

cdef double FINEST_STEP = 1e-8  # the objective cannot tell a shorter one from rounding


@cython.final
cdef class QuasiNewton(Newton):
    """`Newton` with the Hessian estimated from how the gradient changed, for a diagonal P and no bounds or anchor.

    It is for a `BinaryLikelihood`. The estimate can miss a direction with next to no curvature, so the penalty must
    leave none. If one alpha takes more steps than there are weights, it goes on with true Hessians.
    """
    cdef double[:, ::1] moves, changes  # of b and of `gradient`, in a ring
    cdef double[::1] penalized_change
    cdef double[::1] diagonal  # of P
    cdef Py_ssize_t pairs, steps  # so far, and at `last_alpha`
    cdef double last_alpha
    cdef double curvature  # of the likelihood along weight j, in units of reach_j^2

    def __init__(self, *arguments):
        self.exact = False
        self.moves, self.changes = np.zeros((2, SLOTS, self.p))
        self.penalized_change, self.diagonal = np.zeros(self.p), np.diagonal(self.P).copy()
        # At b = 0 a logistic row adds z^2 / 4, and a column reaches about 4 times its typical z.
        self.curvature = LANES * self.likelihood.blocks / 64.0

    cdef double penalty(self, const double* b) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.p):
            self.pull[j] = 2 * self.alpha * self.diagonal[j] * b[j]
        return dot(self.pull, b, self.p) / 2

    cdef int move_to(self, const double* b) except -1 nogil:
        """Remember the move s and the change y of the gradient. They leave out P, and so serve any alpha."""
        cdef double* s = &self.moves[self.pairs % SLOTS, 0]
        cdef double* y = &self.changes[self.pairs % SLOTS, 0]
        cdef double unridged, squares = 0, product = 0
        cdef Py_ssize_t j
        for j in range(self.p):
            s[j], y[j] = b[j] - self.b[j], -self.gradient[j]
        Newton.move_to(self, b)
        # Shanno and Phua's scale: curvature = y'y / s'y, for the likelihood alone and in units of the reach.
        for j in range(self.p):
            y[j] += self.gradient[j]
            unridged = y[j] - 2 * self.ridge[j] * s[j]
            squares += (unridged / self.reach[j]) ** 2
            product += unridged * s[j]
        if product > 0:
            self.curvature = squares / product
            self.pairs += 1
        return 0

    cdef bint find_step(self) except -1 nogil:
        self.steps = self.steps + 1 if self.alpha == self.last_alpha else 1
        self.last_alpha = self.alpha
        if not self.exact and self.steps > min(self.p, MOST_CHEAP_STEPS):
            self.exact = True
            Newton.move_to(self, self.b)
        if self.exact:
            return Newton.find_step(self)
        self.estimate_step()
        # This step leaves an error of about its own size, where Newton's leaves the square.
        return self.size(self.step) <= max(self.tolerance * self.tolerance, FINEST_STEP)

    cdef void estimate_step(self) noexcept nogil:
        """step = -H^-1 (gradient + pull), by Nocedal's two loops over the pairs (s, y), from a diagonal H."""
        cdef Py_ssize_t p = self.p, j, pair, oldest = max(self.pairs - PAIRS, 0)
        cdef double[SLOTS] shares
        cdef const double* s
        cdef const double* y = &self.penalized_change[0]
        self.penalty(self.b)
        for j in range(p):
            self.step[j] = -(self.gradient[j] + self.pull[j])
        for pair in range(self.pairs - 1, oldest - 1, -1):
            s = self.recall(pair)
            shares[pair - oldest] = dot(s, self.step, p) / dot(s, y, p)
            add_multiple(self.step, -shares[pair - oldest], y, p)
        for j in range(p):
            self.step[j] /= self.curvature * self.reach[j] ** 2 + 2 * (self.ridge[j] + self.alpha * self.diagonal[j])
        for pair in range(oldest, self.pairs):
            s = self.recall(pair)
            add_multiple(self.step, shares[pair - oldest] - dot(y, self.step, p) / dot(s, y, p), s, p)

    cdef const double* recall(self, Py_ssize_t pair) noexcept nogil:
        """Gives a move s, and sets `penalized_change` to its y + 2 alpha P s."""
        cdef const double* s = &self.moves[pair % SLOTS, 0]
        cdef const double* y = &self.changes[pair % SLOTS, 0]
        cdef Py_ssize_t j
        for j in range(self.p):
            self.penalized_change[j] = y[j] + 2 * self.alpha * self.diagonal[j] * s[j]
        return s
