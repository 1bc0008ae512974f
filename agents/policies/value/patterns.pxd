# What a value network sees of a board: a short list of patterns, each a row of the network's first layer.
#
#   slope   for each column but the last: its height, and the step to the next, cut off at 4
#   shape   for each three neighbouring columns: their two steps, cut off at 3
#   row     for each row in use: its filled cells, its runs of empty cells up to 3, and whether it has a hole
#   hole    for each hole: how far it lies under its column's top, up to 4
#
# They are numbered one kind after another, each as an index into an array of these axes:
#
#   slope   [width - 1 columns][height + 1 heights][SLOPES]
#   shape   [width - 2 columns][STEPS][STEPS]
#   row     [height rows][width counts of filled cells][3 counts of runs][without or with a hole]
#   hole    [height rows][width columns][DEPTHS]
#
# A scrolling view counts heights and rows from BELOW rows under the lowest column, and sees none deeper. So what it
# learns over one heap of dead rows holds over any. It has one more kind of pattern:
#
#   level   [the lowest or the highest column][height + 1 heights], from the floor

from libc.stdint cimport int32_t, uint16_t

from tetris_gym.engine.layout cimport Board, Spec, bit_count, lowest_bit


cdef enum:
    SLOPES = 9
    STEPS = 7
    SHAPES = STEPS * STEPS
    ROW_KINDS = 6
    DEPTHS = 4
    BELOW = 4
    MAX_PATTERNS = 1024  # on one board


cdef inline int pattern_count(int width, int height, bint scrolling) noexcept nogil:
    cdef int slopes = (width - 1) * (height + 1) * SLOPES, levels = 2 * (height + 1) if scrolling else 0
    return slopes + (width - 2) * SHAPES + width * height * (ROW_KINDS + DEPTHS) + levels


cdef inline int step_index(int step, int limit) noexcept nogil:
    """Cut a step off at -limit and limit, and count from the lowest."""
    return min(max(step, -limit), limit) + limit


cdef inline int find_patterns(
    const Spec* spec, const Board* board, const uint16_t* heights, bint scrolling, int32_t* found
) noexcept nogil:
    """List the board's patterns, and return their number."""
    cdef int width = spec.width
    cdef int first_shape = (width - 1) * (spec.height + 1) * SLOPES
    cdef int first_row = first_shape + (width - 2) * SHAPES
    cdef int first_hole = first_row + width * spec.height * ROW_KINDS
    cdef int first_level = first_hole + width * spec.height * DEPTHS
    cdef int count = (width - 1) + (width - 2)
    cdef int x, y, seen, step, runs, previous = 0, lowest = board.top, base = 0
    cdef unsigned int row, empty, holes, covered = 0

    if scrolling:
        for x in range(width):
            lowest = min(lowest, heights[x])
        base = lowest - BELOW
        found[count] = first_level + lowest
        found[count + 1] = first_level + (spec.height + 1) + board.top
        count += 2

    # The shapes are listed after the width - 1 slopes. Column 0 has none, and the slopes overwrite its entry.
    for x in range(width - 1):
        step = step_index(heights[x + 1] - heights[x], 3)
        found[width - 2 + x] = first_shape + (x - 1) * SHAPES + previous * STEPS + step
        previous = step
    for x in range(width - 1):
        seen = min(heights[x] - base, spec.height)
        found[x] = (x * (spec.height + 1) + seen) * SLOPES + step_index(heights[x + 1] - heights[x], 4)

    for y in range(board.top - 1, max(base, 0) - 1, -1):
        seen = min(y - base, spec.height - 1)
        row = board.rows[y]
        empty = row ^ spec.full_row
        holes = covered & empty
        covered |= row
        # A run begins at each empty cell whose left neighbour is not empty.
        runs = min(bit_count(empty & ~(empty << 1)), 3)
        found[count] = first_row + (seen * width + bit_count(row)) * ROW_KINDS + 2 * (runs - 1) + (holes != 0)
        count += 1
        while holes:
            x = lowest_bit(holes)
            holes &= holes - 1  # clears the lowest bit
            found[count] = first_hole + (seen * width + x) * DEPTHS + min(heights[x] - y - 2, DEPTHS - 1)
            count += 1
    return count
