# What a value network sees of a board: a short list of patterns, each a row of the network's first layer.
#
#   slope   for each column but the last: its height, and the step to the next, cut off at 4
#   shape   for each three neighbouring columns: their two steps, cut off at 3
#   row     for each row in use: its filled cells, its runs of empty cells up to 3, and whether it has a hole
#   hole    for each hole: how far it lies under its column's top, up to 4

from libc.stdint cimport int32_t, uint16_t

from tetris_gym.engine.layout cimport Board, Spec, bit_count, lowest_bit


cdef enum:
    SLOPES = 9
    SHAPES = 49
    ROW_KINDS = 6
    DEPTHS = 4
    MAX_PATTERNS = 1024  # on one board


cdef inline int pattern_count(int width, int height) noexcept nogil:
    return (width - 1) * (height + 1) * SLOPES + (width - 2) * SHAPES + width * height * (ROW_KINDS + DEPTHS)


cdef inline int find_patterns(
    const Spec* spec, const Board* board, const uint16_t* heights, int32_t* found
) noexcept nogil:
    """List the board's patterns, and return their number."""
    cdef int width = spec.width, x, y, count = 2 * width - 3, runs
    cdef int shapes = (width - 1) * (spec.height + 1) * SLOPES, rows = shapes + (width - 2) * SHAPES
    cdef int holes = rows + width * spec.height * ROW_KINDS, step, previous = 0
    cdef unsigned int row, empty, hidden, covered = 0
    for x in range(width - 1):
        step = heights[x + 1] - heights[x]
        found[width - 2 + x] = shapes + (x - 1) * SHAPES + previous * 7 + min(max(step, -3), 3) + 3
        previous = min(max(step, -3), 3) + 3
    for x in range(width - 1):
        step = heights[x + 1] - heights[x]
        found[x] = (x * (spec.height + 1) + heights[x]) * SLOPES + min(max(step, -4), 4) + 4
    for y in range(board.top - 1, -1, -1):
        row = board.rows[y]
        empty = row ^ spec.full_row
        hidden = covered & empty
        covered |= row
        runs = min(bit_count(empty & ~(empty << 1)), 3)
        found[count] = rows + (y * width + bit_count(row)) * ROW_KINDS + 2 * (runs - 1) + (hidden != 0)
        count += 1
        while hidden:
            x = lowest_bit(hidden)
            hidden &= hidden - 1
            found[count] = holes + (y * width + x) * DEPTHS + min(heights[x] - y - 2, DEPTHS - 1)
            count += 1
    return count
