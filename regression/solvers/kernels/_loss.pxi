# What `Newton` needs of a loss, and what the two logits share.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memset

cdef enum:
    CHUNK = 48  # vectors of rows whose weighted copies fit in the first-level cache


cdef class Loss:
    """A sum over cases, four to a *block*, one in each lane. Setting `stop[0]` from another thread ends the work."""
    cdef Py_ssize_t p, q, blocks, work  # q is p rounded up to whole tiles of `add_products`
    cdef const unsigned char[::1] stop
    cdef list memory
    cdef vec* z
    cdef vec* weight
    cdef vec* utility
    cdef vec* coef
    cdef vec* weighted
    cdef vec* sums  # the gradient, then the rows of the Hessian

    cdef double evaluate(self, const double* b, double* gradient, double* hessian) except? -1 nogil:
        """The loss at b, and those of its derivatives that are not NULL. The Hessian needs the gradient."""
        with gil:
            raise NotImplementedError

    @cython.final
    cdef inline int spend(self, Py_ssize_t work) except -1 nogil:
        """Count the work done, and now and then listen for Ctrl-C."""
        self.work += work
        if self.work > WORK_BETWEEN_SIGNALS:
            self.work = 0
            with gil:
                PyErr_CheckSignals()
                if self.stop[0]:
                    raise KeyboardInterrupt
        return 0

    @cython.final
    cdef inline void clear_sums(self, const double* gradient, const double* hessian) noexcept nogil:
        if gradient:
            memset(self.sums, 0, self.q * (self.q + 1 if hessian else 1) * sizeof(vec))

    @cython.final
    cdef inline void set_coef(self, const double* b) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.p):
            self.coef[j] = splat(b[j])

    @cython.final
    cdef inline int add_to_hessian(self, const vec* rows, Py_ssize_t n) except -1 nogil:
        """Hessian += weighted' rows, for n of each, in the lower triangle."""
        cdef Py_ssize_t q = self.q, j, k
        for j in range(0, self.p, 2):
            for k in range(0, j + 1, 4):
                add_products(self.weighted + j, rows + k, n, q, self.sums + q * (j + 1) + k)
        return self.spend(n * q * q)

    @cython.final
    cdef inline void sum_lanes(self, double* gradient, double* hessian) noexcept nogil:
        cdef Py_ssize_t p = self.p, j, k
        for j in range(p):
            gradient[j] = lane_sum(self.sums + j)
            for k in range(j + 1 if hessian else 0):
                hessian[j * p + k] = hessian[k * p + j] = lane_sum(self.sums + self.q * (j + 1) + k)
