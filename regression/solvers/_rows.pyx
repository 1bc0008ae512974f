"""The passes over a table's rows that `folds` and `least_squares` make. Arrays may have any strides."""

import numpy as np

from libc.math cimport fabs, sin, sqrt
from libc.stdint cimport int8_t, uint8_t, uint64_t

ctypedef fused fold_t:
    int8_t
    Py_ssize_t

cdef double ROUNDING = 16 * 2.220446049250313e-16
cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15
cdef enum:
    RUN = 256  # rows summed apart before they join the total, which keeps its rounding small


cdef inline uint64_t scramble(uint64_t x) noexcept nogil:
    """The output function of SplitMix64."""
    x = (x ^ (x >> 30)) * <uint64_t>0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * <uint64_t>0x94D049BB133111EB
    return x ^ (x >> 31)


cdef inline uint64_t below(uint64_t bits, uint64_t count) noexcept nogil:
    """32 random bits, as a number from 0 to count - 1: floor(count x bits / 2^32)."""
    return ((bits & <uint64_t>0xFFFFFFFF) * count) >> 32


cdef inline const double* row_of(const double[:, :] X, Py_ssize_t i, double* spare) noexcept nogil:
    """Row i with adjacent cells, which the compiler can vectorize over. `spare` takes it if it must be copied."""
    cdef Py_ssize_t j
    if X.strides[1] == sizeof(double):
        return &X[i, 0]
    for j in range(X.shape[1]):
        spare[j] = X[i, j]
    return spare


def describe(const double[:] values):
    """The mean, standard deviation and skewness. The last is 0 if the values do not vary."""
    cdef Py_ssize_t i, start, n = values.shape[0]
    cdef double mean = 0, squares = 0, cubes = 0, part, deviation, spread
    # mean = v_0 + sum(v - v_0) / n, which is exact if the values are all equal.
    for start in range(0, n, RUN):
        part = 0
        for i in range(start, min(start + RUN, n)):
            part += values[i] - values[0]
        mean += part
    mean = values[0] + mean / n
    # With d = v - mean: spread^2 = sum(d^2) / n, and skewness = sum(d^3) / (n spread^3).
    for start in range(0, n, RUN):
        part = 0
        for i in range(start, min(start + RUN, n)):
            deviation = values[i] - mean
            part += deviation * deviation
            cubes += deviation * deviation * deviation
        squares += part
    spread = sqrt(squares / n)
    if not max(ROUNDING * fabs(mean), 1e-100) < spread < 1e100:
        return mean, 0.0, 0.0
    return mean, spread, cubes / n / spread / spread / spread


def number_values(const double[:] values, const Py_ssize_t[::1] order, double tolerance):
    """Each value's place among the distinct values, and their number. `order` sorts them.

        values   7 2 7 5   ->   2 0 2 1, and 3 distinct
    """
    cdef Py_ssize_t i, place = 0, n = values.shape[0]
    numbers = np.zeros(n, np.intp)
    cdef Py_ssize_t[::1] out = numbers
    tolerance = max(tolerance, ROUNDING * max(-values[order[0]], values[order[n - 1]]))
    for i in range(1, n):
        place += values[order[i]] - values[order[i - 1]] > tolerance
        out[order[i]] = place
    return numbers, place + 1


def shuffled(Py_ssize_t count, uint64_t seed):
    """The numbers from 0 to count - 1 in a random order, which no version of NumPy changes."""
    numbers = np.zeros(count, np.intp)
    cdef Py_ssize_t[::1] out = numbers
    cdef Py_ssize_t i, other
    cdef uint64_t state = scramble(seed + GOLDEN)
    # Fisher and Yates: i takes a random one of the places so far, whose number moves to the end.
    for i in range(count):
        state += GOLDEN
        other = below(scramble(state), i + 1)
        out[i] = out[other]
        out[other] = i
    return numbers


def hash_folds(const double[:] keys, double mean, double spread, int folds):
    """A random fold for each distance |key - mean| / spread. None if many rows are equally far, or folds uneven."""
    cdef Py_ssize_t i, n = keys.shape[0], distinct = 0
    cdef double cell, cells_per_unit = 8 * n / spread
    cdef uint8_t bit
    cdef uint64_t bits, slot, byte, slots = min(8 * n, <Py_ssize_t>0xFFFFFFFF)
    cdef uint8_t[::1] seen = np.zeros(n, np.uint8)  # a bit for each slot
    cdef Py_ssize_t[::1] sizes = np.zeros(folds, np.intp)
    fold_of = np.empty(n, np.int8)
    cdef int8_t[::1] out = fold_of
    for i in range(n):
        # The odd offset keeps round values, such as a distance of exactly 1, off the edges of the cells.
        cell = fabs(keys[i] - mean) * cells_per_unit + 0.381966
        if not cell < 1e18 or i - distinct > n // 4:
            return None
        # A cell's 64 random bits:  [ high 32: its slot, to count the distinct cells | low 32: its fold ]
        bits = scramble(<uint64_t><long long>cell + GOLDEN * n)
        slot = below(bits >> 32, slots)
        byte, bit = slot // 8, 1 << (slot % 8)
        distinct += (seen[byte] & bit) == 0
        seen[byte] |= bit
        out[i] = below(bits, folds)
        sizes[out[i]] += 1
    if n - distinct > n // 4:
        return None
    # By chance a fold has n / folds rows, give or take the square root of that.
    for i in range(folds):
        if fabs(sizes[i] - n / <double>folds) > 5 * sqrt(n / <double>folds):
            return None
    return fold_of


def weighted_sums(const double[:, :] X, const double[:] target, double level, double spread, double trace):
    """For each row, sum_j cov(z_j, t) z_j over the standardized columns z_j, where t = (target - level) / spread.

    A column's units and sign cancel. A `trace` of each z_j is added, by the column's place, to tell apart rows that the
    table's own symmetry leaves alike. If X holds NaN, so do all the sums.
    """
    cdef Py_ssize_t i, j, block, place = 0, n = X.shape[0], p = X.shape[1]
    sums = np.zeros(n)
    if p == 0:
        return sums
    cdef double[::1] out = sums
    cdef double[:, ::1] work = np.zeros((9, p))
    cdef double* spare = &work[0, 0]
    cdef double* centre = &work[1, 0]
    cdef double* weights = &work[2, 0]
    cdef double* totals = &work[3, 0]
    cdef double* squares = &work[4, 0]
    cdef double* products = &work[5, 0]
    cdef double* run_totals = &work[6, 0]
    cdef double* run_squares = &work[7, 0]
    cdef double* run_products = &work[8, 0]
    cdef const double* row
    cdef double t, x, shift, variance, target_total = 0, inverse_spread = 1 / spread
    cdef double first, second, third, fourth
    with nogil:
        # The sums of x, x^2 and x t, with each column x measured from its first cell.
        for j in range(p):
            centre[j] = X[0, j]
        for block in range((n + RUN - 1) // RUN):
            for i in range(block * RUN, min((block + 1) * RUN, n)):
                row = row_of(X, i, spare)
                t = (target[i] - level) * inverse_spread
                target_total += t
                for j in range(p):
                    x = row[j] - centre[j]
                    run_totals[j] += x
                    run_squares[j] += x * x
                    run_products[j] += x * t
            for j in range(p):
                totals[j] += run_totals[j]
                squares[j] += run_squares[j]
                products[j] += run_products[j]
                run_totals[j] = run_squares[j] = run_products[j] = 0
        # cov(z, t) z = weight (x - mean), where weight = cov(x, t) / var(x).
        for j in range(p):
            shift = totals[j] / n
            variance = squares[j] / n - shift * shift
            centre[j] += shift
            if not sqrt(fabs(variance)) <= ROUNDING * fabs(centre[j]):
                place += 1
                weights[j] = (products[j] - shift * target_total) / n / variance
                weights[j] += trace * sin(<double>place * place) / sqrt(variance)
        # sum_i = sum_j weight_j (x_ij - mean_j)
        for i in range(n):
            row = row_of(X, i, spare)
            first = second = third = fourth = 0  # four sums run at once, where one would wait on itself
            for j in range(0, p - 3, 4):
                first += (row[j] - centre[j]) * weights[j]
                second += (row[j + 1] - centre[j + 1]) * weights[j + 1]
                third += (row[j + 2] - centre[j + 2]) * weights[j + 2]
                fourth += (row[j + 3] - centre[j + 3]) * weights[j + 3]
            for j in range(p - p % 4, p):
                first += (row[j] - centre[j]) * weights[j]
            out[i] = (first + third) + (second + fourth)
    return sums


def gather(
    const double[:, :] X,
    const double[:] y,
    const double[:] weights,
    const fold_t[:] fold_of,
    Py_ssize_t start,
    double[:, ::1] origins,
    Py_ssize_t[::1] counts,
    double[:, :, ::1] blocks,
):
    """Copy the rows from `start` on, as [x, y, 1], to their folds' blocks. Stop after a row that fills a block.

    Rows are measured from their fold's first, which goes to `origins`. `counts` has the rows of each fold so far.
    Unless `weights` is None, each row is multiplied by the root of its weight.
    Gives the next row, and the fold whose block is full or -1.
    """
    cdef Py_ssize_t i, j, fold, place, n = X.shape[0], p = X.shape[1], length = blocks.shape[1]
    cdef const double* row
    cdef double* origin
    cdef double* out
    cdef double root
    cdef bint weighted = weights is not None
    for i in range(start, n):
        fold = fold_of[i]
        place = counts[fold] & (length - 1)  # counts % length, as the length is a power of 2
        origin, out = &origins[fold, 0], &blocks[fold, place, 0]
        row = row_of(X, i, out)
        if counts[fold] == 0:
            for j in range(p):
                origin[j] = row[j]
            origin[p] = y[i]
        for j in range(p):
            out[j] = row[j] - origin[j]
        out[p], out[p + 1] = y[i] - origin[p], 1
        if weighted:
            root = sqrt(weights[i])
            for j in range(p + 2):
                out[j] *= root
        counts[fold] += 1
        if place == length - 1:
            return i + 1, fold
    return n, -1


def centre_rows(const double[:, :] X, const double[:] y, const double[:] weights):
    """[X, y] about its weighted mean, each row times the root of its weight.

    Gives those rows, the mean, and for each column the sum of its squares and that of its products with the last.
    """
    cdef Py_ssize_t i, j, n = X.shape[0], p = X.shape[1]
    rows, sums = np.empty((n, p + 1)), np.zeros((4, p + 1))
    cdef double[:, ::1] centred = rows, work = sums
    cdef double* origin = &work[0, 0]
    cdef double* shift = &work[1, 0]
    cdef double* squares = &work[2, 0]
    cdef double* products = &work[3, 0]
    cdef const double* row
    cdef double* out
    cdef double weight, root, last, count = 0
    with nogil:
        # mean = origin + shift. Measuring from the first row makes a constant column exactly zero.
        for j in range(p):
            origin[j] = X[0, j]
        origin[p] = y[0]
        for i in range(n):
            out, weight = &centred[i, 0], weights[i]
            row = row_of(X, i, out)
            for j in range(p):
                out[j] = row[j] - origin[j]
                shift[j] += weight * out[j]
            out[p] = y[i] - origin[p]
            shift[p] += weight * out[p]
            count += weight
        for j in range(p + 1):
            shift[j] /= count
        for i in range(n):
            out, root = &centred[i, 0], sqrt(weights[i])
            last = (out[p] - shift[p]) * root
            for j in range(p + 1):
                out[j] = (out[j] - shift[j]) * root
                squares[j] += out[j] * out[j]
                products[j] += out[j] * last
    return rows, sums[0] + sums[1], sums[2], sums[3]
