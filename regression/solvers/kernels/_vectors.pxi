# Vectors of four doubles. No build uses fused multiply-add, so all give the same bits.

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
    #define where_positive(v, a, b) ({ \\
        vec_bits m_ = (vec_bits)((v) > splat(0.0)); (vec)((m_ & (vec_bits)(a)) | (~m_ & (vec_bits)(b))); })
    #ifdef __AVX2__
    #include <immintrin.h>
    #define vmax(a, b) _mm256_max_pd(a, b)
    #else
    #define MAX_AT(i) (a_[i] > b_[i] ? a_[i] : b_[i])
    #define vmax(a, b) ({ vec a_ = (a), b_ = (b); (vec){MAX_AT(0), MAX_AT(1), MAX_AT(2), MAX_AT(3)}; })
    #endif
    """
    ctypedef double vec
    vec splat(double x) nogil
    vec reciprocal(vec v) nogil
    double lane(vec v, Py_ssize_t i) nogil
    vec low_bits_to_exponent(vec v) nogil
    vec where_positive(vec v, vec a, vec b) nogil
    vec vmax(vec a, vec b) nogil

cdef enum:
    LANES = 4


cdef inline void exponentiate(vec* values, Py_ssize_t n, const vec* top) noexcept nogil:
    """values = exp(values - top), to two units in the last place. Stopping at e^-300 avoids slow subnormals."""
    cdef vec x, k, r, r2, r4, series
    # Adding 1.5 * 2^52 leaves a number rounded in the low bits, and 1023 is the bias of a double's exponent.
    cdef double rounder = 6755399441055744.0 + 1023
    cdef Py_ssize_t i
    for i in range(n):
        x = vmax(values[i] - top[0], splat(-300.0))
        # e^x = 2^k e^r, where k = round(x / ln 2) and r = x - k ln 2. ln 2 comes in two parts, to keep r exact.
        k = x * 1.4426950408889634 + rounder
        r = x - (k - rounder) * 6.93147180369123816490e-01 - (k - rounder) * 1.90821492927058770002e-10
        # e^r = 1 + r + r^2 (1/2! + r/3! + ... + r^10/12!), in pairs of terms that do not wait on each other.
        r2 = r * r
        r4 = r2 * r2
        series = (1 / 2.0 + r * (1 / 6.0)) + r2 * (1 / 24.0 + r * (1 / 120.0)) + r4 * (
            (1 / 720.0 + r * (1 / 5040.0)) + r2 * (1 / 40320.0 + r * (1 / 362880.0))
            + r4 * ((1 / 3628800.0 + r * (1 / 39916800.0)) + r2 * (1 / 479001600.0))
        )
        values[i] = (1.0 + (r + r2 * series)) * low_bits_to_exponent(k)


cdef inline void log_one_plus(const vec* x, vec* out) noexcept nogil:
    """out = log(1 + x), for x from 0 to 1."""
    # log(1 + x) = 2 s (1 + s^2/3 + s^4/5 + ... + s^30/31), where s = x / (2 + x) is at most 1/3.
    cdef vec s = x[0] * reciprocal(2.0 + x[0])
    cdef vec s2 = s * s
    cdef vec s4 = s2 * s2
    cdef vec even = splat(1 / 29.0), odd = splat(1 / 31.0)  # two halves of the series, which do not wait on each other
    cdef int k
    for k in range(6, -1, -1):
        even = even * s4 + 1.0 / (4 * k + 1)
        odd = odd * s4 + 1.0 / (4 * k + 3)
    out[0] = 2.0 * s * (even + s2 * odd)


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


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    """Eight sums run at once, where one would wait on itself."""
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]
    cdef Py_ssize_t i, j, whole = n - n % 8
    for i in range(0, whole, 8):
        for j in range(8):
            sums[j] += a[i + j] * b[i + j]
    for i in range(whole, n):
        sums[0] += a[i] * b[i]
    return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]))


cdef inline void add_multiple(double* to, double multiple, const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        to[i] += multiple * values[i]


cdef void* zeros(list owner, Py_ssize_t doubles) except NULL:
    """Zeroed memory that starts a cache line, and lives as long as `owner`."""
    cdef double[::1] memory = np.zeros(doubles + 8)
    owner.append(memory)
    return <void*>((<size_t>&memory[0] + 63) & ~(<size_t>63))
