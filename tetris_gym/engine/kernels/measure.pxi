# The features that are counted from the top of the afterstates down.

# `counter[d]` holds binary digit d of a counter for each column, and `sums[d]` the total that it has added.
ctypedef struct Wells:
    Lanes counter[6]
    Lanes sums[6]
    Lanes inside


cdef inline void measure_holes(
    const Spec* spec, const Afterstates* after, int first, int rows, Table* table
) noexcept nogil:
    """Going down one column:

        .
        #    covered from here on
        .    a hole, under a roof: the cell just above it is filled
        .    a hole
        #
    """
    cdef Lanes zero = splat(0), holes = zero, roofs = zero, empty, hole
    cdef Lanes covered = after.filled[rows - 1]  # the columns with a filled cell anywhere above
    cdef Lanes above = covered                   # and those with one just above
    cdef Lanes rows_with_holes = splat(rows - 1)
    cdef int y
    for y in range(rows - 2, -1, -1):
        empty = after.empty[y]
        hole = covered & empty
        holes += v.count(hole)
        rows_with_holes = v.add_if_zero(rows_with_holes, ~zero, hole)  # adds -1 for a row with none
        roofs += v.count_bytes(above & empty)
        covered |= after.filled[y]
        above = (above & ~empty) | after.filled[y]  # a full row, with no bit in either, changes nothing
    store(table.value[<int>at.HOLES] + first, holes)
    store(table.value[<int>at.ROWS_WITH_HOLES] + first, rows_with_holes)
    # Each column changes once from the floor to the sky, and twice more for each roof over a hole.
    store(table.value[<int>at.COLUMN_TRANSITIONS] + first, (v.add_bytes(roofs) << 1) + splat(spec.width))


cdef inline Lanes add_well_row(Wells* wells, const Afterstates* after, int y, bint runs, int digits) noexcept nogil:
    """Going down, every empty cell adds its column's counter. Returns the carry out of the last digit.

        #.#   1      #.#   1      The counter rises at each well cell (left: cumulative wells),
        #..   1      #..   2      or at each cell from the first well cell on (right: well runs).
        #.#   2      #.#   3      A filled cell resets it.
    """
    cdef Lanes empty = after.empty[y], digit
    # A well cell is empty, and neither of its neighbours is. `carry` has the columns whose counter rises.
    cdef Lanes carry = v.but_neither(empty, empty << 1, empty >> 1)
    cdef int d
    if runs:
        wells.inside = (wells.inside & ~after.filled[y]) | carry
        carry = wells.inside & empty
    # Binary addition in all columns at once: digit, carry = (digit & ~filled) ^ carry, digit & carry
    for d in range(digits):
        digit = wells.counter[d]
        wells.counter[d] = v.but_xor(digit, after.filled[y], carry)
        carry &= digit
        wells.sums[d] = v.add_count(wells.sums[d], wells.counter[d], empty)
    return carry


cdef inline bint count_wells(const Afterstates* after, int rows, bint runs, int digits, uint16_t* out) noexcept nogil:
    """Returns false if a counter needed more digits."""
    cdef Lanes zero = splat(0), overflow = zero, total = zero
    cdef Wells wells
    cdef int d, y
    wells.inside = zero
    for d in range(digits):
        wells.counter[d] = wells.sums[d] = zero
    # In the top three rows, a counter is at most 1, 2 and 3.
    add_well_row(&wells, after, rows - 1, runs, 1)
    add_well_row(&wells, after, rows - 2, runs, 2)
    add_well_row(&wells, after, rows - 3, runs, 2)
    for y in range(rows - 4, -1, -1):
        overflow |= add_well_row(&wells, after, y, runs, digits)
    # total = the sum over d of 2^d * sums[d]
    for d in range(digits):
        total += v.add_bytes(wells.sums[d]) << d
    store(out, total)
    return v.lane_bits(~v.equal(overflow, zero)) == 0


cdef inline void measure_wells(const Afterstates* after, int rows, bint runs, uint16_t* out) noexcept nogil:
    """Three digits count to 7, which is nearly always enough on a low board. Six are enough on any."""
    if rows > 20 or not count_wells(after, rows, runs, 3, out):
        count_wells(after, rows, runs, 6, out)


cdef inline void measure_heights(
    const Spec* spec, const Afterstates* after, int first, int rows, Table* table
) noexcept nogil:
    """A column's height is the number of rows at or under its top. Four columns count in the nibbles of one lane:

        column                     15 .. 12   11 .. 8   7 .. 4   3 .. 0
        (counted >> k) & 0x1111    12 + k     8 + k     4 + k    k          is added to nibbles[k]

    A nibble holds up to 15, so the nibbles are emptied into `heights` after every 15 rows.
    """
    cdef Lanes zero = splat(0), covered = zero, counted
    cdef Lanes nibbles[4]
    cdef Lanes heights[MAX_WIDTH]
    cdef int x, y, k, stop
    for x in range(MAX_WIDTH):
        heights[x] = zero
    while rows > 0:
        stop = max(rows - 15, 0)
        for k in range(4):
            nibbles[k] = zero
        for y in range(rows - 1, stop - 1, -1):
            covered |= after.filled[y]
            counted = v.clear_if_zero(covered, after.empty[y])
            for k in range(4):
                nibbles[k] += (counted >> k) & splat(0x1111)
        for x in range((spec.width + 3) // 4):
            for k in range(4):
                heights[4 * x + k] += nibbles[k] & splat(15)
                nibbles[k] >>= 4
        rows = stop

    cdef Lanes step, tallest = heights[0], total = heights[0], bumpiness = zero
    store(table.value[<int>at.HEIGHT_0] + first, heights[0])
    for x in range(1, spec.width):
        step = v.distance(heights[x], heights[x - 1])
        tallest = v.larger(tallest, heights[x])
        total += heights[x]
        bumpiness += step
        store(table.value[<int>at.HEIGHT_0 + x] + first, heights[x])
        store(table.value[<int>at.HEIGHT_DIFFERENCE_0 + x - 1] + first, step)
    store(table.value[<int>at.MAX_HEIGHT] + first, tallest)
    store(table.value[<int>at.BUMPINESS] + first, bumpiness)
    store(table.value[<int>at.TOTAL_HEIGHT] + first, total)


cdef inline void measure_diversity(const Spec* spec, const Afterstates* after, int rows, uint16_t* out) noexcept nogil:
    """Neighbours differ in height by the number of rows that are under the top of only one of them:

        #.    differ: one         Bit x of `one`, `two` and `three` says that columns x and x + 1 differ by
        #.    differ: two         at least that many. Bit x of `down` says that column x is the taller.
        ##
    """
    cdef Lanes zero = splat(0), covered = zero, one = zero, two = zero, three = zero, down = zero, differ
    cdef int y
    for y in range(rows - 1, -1, -1):
        covered |= after.filled[y]
        differ = v.clear_if_zero(covered ^ (covered >> 1), after.empty[y])
        down |= differ & covered
        three |= differ & two
        two |= differ & one
        one |= differ
    cdef Lanes pairs = splat(spec.full_row >> 1)
    cdef Lanes level = pairs & ~one, by_one = pairs & one & ~two, by_two = pairs & two & ~three
    # Of the five steps, each that no pair has takes 1 away, since a true comparison is -1.
    cdef Lanes diversity = splat(5) + v.equal(level, zero)
    diversity += v.equal(by_one & down, zero) + v.equal(by_one & ~down, zero)
    diversity += v.equal(by_two & down, zero) + v.equal(by_two & ~down, zero)
    store(out, diversity)


cdef inline bint wants(const Spec* spec, int slot) noexcept nogil:
    return (spec.wanted >> slot) & 1


cdef inline bint wants_heights(const Spec* spec) noexcept nogil:
    return spec.wanted >> <int>at.MAX_HEIGHT != 0  # this slot or any later one


cdef inline void measure(const Spec* spec, const Afterstates* after, int first, int rows, Table* table) noexcept nogil:
    if wants(spec, at.HOLES) or wants(spec, at.ROWS_WITH_HOLES) or wants(spec, at.COLUMN_TRANSITIONS):
        measure_holes(spec, after, first, rows, table)
    if wants(spec, at.CUMULATIVE_WELLS):
        measure_wells(after, rows, False, table.value[<int>at.CUMULATIVE_WELLS] + first)
    if wants(spec, at.WELL_RUNS):
        measure_wells(after, rows, True, table.value[<int>at.WELL_RUNS] + first)
    if wants(spec, at.PATTERN_DIVERSITY):
        measure_diversity(spec, after, rows, table.value[<int>at.PATTERN_DIVERSITY] + first)
    if wants_heights(spec):
        measure_heights(spec, after, first, rows, table)
